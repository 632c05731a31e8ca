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

  // Printable, and coloured by its kind.
  std::string Name(const Function& function) const;
  // Right-aligned in kTimeWidth characters. An estimate starts with "~".
  std::string Time(Duration duration, bool estimated = false) const;

 private:
  std::string Paint(std::string_view code, std::string_view text) const;

  bool colour_;
};

// The columns of figures that a profile has, for the graph and the report.
class MeasureColumns {
 public:
  MeasureColumns(const Profile& profile, const TextStyle& style);

  // Each column is followed by two spaces. The heading starts with "#".
  std::string Heading() const;
  std::string Row(const Measures& measures, bool with_times = true) const;

 private:
  const TextStyle& style_;
  bool has_calls_;
  bool has_kernel_time_;
  uint64_t all_samples_;
  size_t calls_width_;
};

// What sets some of the calls apart: "under way", "3 unwound".
std::vector<std::string> Remarks(const Measures& measures);

std::string Joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

// Lines that start with "#" and say how to read the figures: the probe cost that was subtracted,
// the mark of an estimate, and what a sample stands for.
void WriteLegend(const Profile& profile, Output& output);

}  // namespace bg
