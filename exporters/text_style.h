// How the text views write names, times and counts, so that they all look alike.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "userspace/base/output.h"
#include "userspace/model/profile.h"
#include "userspace/model/short_names.h"

namespace bg {

class TextStyle {
 public:
  static constexpr size_t kTimeWidth = 11;

  explicit TextStyle(const Output& output) : colour_(output.wants_colour()) {}

  std::string Dim(std::string_view text) const { return Paint("2", text); }
  std::string Bold(std::string_view text) const { return Paint("1", text); }
  std::string Alert(std::string_view text) const { return Paint("1;33", text); }

  // `name` is the function's, printable and perhaps shortened. It is coloured by its kind.
  std::string Name(const Function& function, std::string name) const;
  // Right-aligned in kTimeWidth characters. An estimate starts with "~".
  std::string Time(Duration duration, bool estimated = false) const;
  // The same for a time that is already written out, or for nothing.
  std::string TimeColumn(std::string text) const;

 private:
  std::string Paint(std::string_view code, std::string_view text) const;

  bool colour_;
};

// The width that the views try to keep to.
inline constexpr size_t kLineWidth = 100;
// Where a line may run over that, a name keeps its template arguments up to this length.
inline constexpr size_t kLeastRoomForName = 60;

// Printable text as lines of at most kLineWidth, broken at spaces. `start` goes before the first,
// and as many spaces before each other.
std::string Wrapped(std::string_view text, std::string_view start = {});

std::string RightAligned(std::string_view text, size_t width);

// The part of a path's self time that samples found off the CPU. It is zero where off-CPU frames
// show that time.
Duration SelfOffCpu(const Profile& profile, NodeId path);

// What holds for all its calls: "same code as on_write", "also inlined".
std::vector<std::string> RemarksOn(const Function& function);
inline constexpr std::string_view kTooShortToTime = "too short to time";
// Those, and what sets some of the calls apart: "under way", "3 unwound", "self 97% off-CPU".
std::vector<std::string> Remarks(const Function& function, const Measures& measures,
                                 Duration self_off_cpu);

// Whether the program gave the thread a name.
bool HasOwnName(const Track& thread);
// The line above a view of one thread.
std::string ThreadHeading(const Track& thread);

std::string Joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

}  // namespace bg
