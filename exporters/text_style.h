// How the text views write names, times and counts, so that they all look alike.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "userspace/base/output.h"
#include "userspace/model/profile.h"

namespace bg {

class TextStyle {
 public:
  static constexpr size_t kTimeWidth = 11;

  explicit TextStyle(const Output& output) : colour_(output.wants_colour()) {}

  std::string Dim(std::string_view text) const { return Paint("2", text); }
  std::string Bold(std::string_view text) const { return Paint("1", text); }
  std::string Alert(std::string_view text) const { return Paint("1;33", text); }

  // Printable, and coloured by its kind. With a limit, it has at most that many characters.
  std::string Name(const Function& function, size_t limit = SIZE_MAX) const;
  // Right-aligned in kTimeWidth characters. An estimate starts with "~".
  std::string Time(Duration duration, bool estimated = false) const;
  // The same for a time that is already written out, or for nothing.
  std::string TimeColumn(std::string text) const;

 private:
  std::string Paint(std::string_view code, std::string_view text) const;

  bool colour_;
};

// In characters, of text that is printable.
size_t TextWidth(std::string_view text);
std::string RightAligned(std::string_view text, size_t width);
// Cuts from the middle, since names that share a file, a class or a namespace differ at their ends.
std::string ShortenName(std::string_view printable, size_t limit);

// The part of a path's self time that samples found off the CPU. It is zero where off-CPU frames
// show that time.
Duration SelfOffCpu(const Profile& profile, NodeId path);

// What sets some of the calls apart: "under way", "3 unwound", "self 97% off-CPU".
std::vector<std::string> Remarks(const Measures& measures, Duration self_off_cpu);

std::string Joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

}  // namespace bg
