#include "exporters/text_style.h"

#include <algorithm>

#include "userspace/base/text.h"

namespace bg {

std::string TextStyle::Paint(std::string_view code, std::string_view text) const {
  return colour_ && !text.empty() ? fmt::format("\033[{}m{}\033[0m", code, text)
                                  : std::string(text);
}

std::string TextStyle::Name(const Function& function) const {
  std::string name = Printable(FrameName(function));
  if (function.kind == FunctionKind::kUser) return name;
  if (function.kind == FunctionKind::kMarker) return Alert(name);
  return Paint(function.kind == FunctionKind::kOffCpu ? "34" : "36", name);
}

std::string TextStyle::Time(Duration duration, bool estimated) const {
  std::string text = FormatDuration(duration);
  const bool is_seconds = text.ends_with(" s");
  if (is_seconds) text.insert(text.size() - 1, " ");
  if (estimated) text.insert(0, "~");
  if (text.size() < kTimeWidth) text.insert(0, kTimeWidth - text.size(), ' ');
  if (!colour_ || (!is_seconds && !text.ends_with("ms"))) return text;
  return Paint(is_seconds ? "31" : "32", text);
}

MeasureColumns::MeasureColumns(const Profile& profile, const TextStyle& style)
    : style_(style),
      has_calls_(profile.has_calls() || !profile.has_samples()),
      has_kernel_time_(profile.has_kernel_time()),
      all_samples_(profile.nodes[Profile::kRoot].measures.samples) {
  uint64_t most_calls = 0;
  for (const FunctionProfile& row : profile.functions) {
    most_calls = std::max(most_calls, row.measures.calls);
  }
  calls_width_ = std::max<size_t>(FormatCount(most_calls).size() + 1, 6);
}

std::string MeasureColumns::Heading() const {
  std::string heading;
  if (has_calls_) {
    heading += fmt::format("{:>11}  {:>11}  ", "TOTAL", "SELF");
    if (has_kernel_time_)
      heading += fmt::format("{:>11}  {:>11}  {:>11}  ", "USER", "KERNEL", "OFF-CPU");
    heading += fmt::format("{:>{}}  ", "CALLS", calls_width_);
  }
  if (all_samples_ > 0)
    heading += fmt::format("{:>9}  {:>6}  {:>6}  ", "SAMPLES", "TOTAL%", "SELF%");
  heading[0] = '#';
  return heading;
}

std::string MeasureColumns::Row(const Measures& measures, bool with_times) const {
  std::string row;
  if (has_calls_) {
    const bool was_traced =
        with_times && (measures.calls + measures.under_way > 0 || measures.total > Duration(0));
    const auto add_time = [&](Duration time, bool estimated) {
      row += was_traced ? style_.Time(time, estimated) : std::string(TextStyle::kTimeWidth, ' ');
      row += "  ";
    };
    add_time(measures.total, measures.total_estimated);
    add_time(measures.self, measures.self_estimated);
    if (has_kernel_time_) {
      const bool estimated = measures.total_estimated || measures.self_estimated;
      add_time(measures.total - measures.kernel - measures.off_cpu, estimated);
      add_time(measures.kernel, estimated);
      add_time(measures.off_cpu, estimated);
    }
    const std::string calls = (measures.estimated ? "~" : "") + FormatCount(measures.calls);
    row += fmt::format("{:>{}}  ", measures.calls > 0 ? calls : "", calls_width_);
  }
  if (all_samples_ > 0) {
    const auto share = [&](uint64_t samples) {
      const double percent =
          100.0 * static_cast<double>(samples) / static_cast<double>(all_samples_);
      return samples > 0 ? fmt::format("{:.1f}%", percent) : "";
    };
    row += fmt::format("{:>9}  {:>6}  {:>6}  ",
                       measures.samples > 0 ? FormatCount(measures.samples) : "",
                       share(measures.samples), share(measures.self_samples));
  }
  return row;
}

std::vector<std::string> Remarks(const Measures& measures) {
  std::vector<std::string> remarks;
  const auto add = [&](uint64_t count, const char* what) {
    if (count == 0) return;
    const bool is_all = count == 1 && measures.calls + measures.under_way == 1;
    remarks.push_back(is_all ? what : fmt::format("{} {}", FormatCount(count), what));
  };
  add(measures.under_way, "under way");
  add(measures.unwound, "unwound");
  add(measures.unfinished, "unfinished");
  add(measures.unseen_ends, "with no return seen");
  return remarks;
}

std::string Joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

void WriteLegend(const Profile& profile, Output& output) {
  const TextStyle style(output);
  const auto say = [&](const std::string& line) { output.Print("{}\n", style.Dim("# " + line)); };
  if (profile.subtracted_cost > Duration(0)) {
    say(fmt::format("{} of probe cost is subtracted from these times; --raw leaves it in.",
                    FormatDuration(profile.subtracted_cost)));
  }
  if (std::any_of(profile.functions.begin(), profile.functions.end(),
                  [](const FunctionProfile& row) { return row.measures.estimated; })) {
    say("~ marks an estimate, scaled up from the moments when a muted function was traced.");
  }
  if (profile.has_samples()) {
    say(fmt::format("{}, one for each {} of a thread's time{}.",
                    CountOf(profile.nodes[Profile::kRoot].measures.samples, "sample"),
                    FormatDuration(profile.run.sample_period),
                    profile.has_calls() ? "; they are not part of the measured times" : ""));
  }
}

}  // namespace bg
