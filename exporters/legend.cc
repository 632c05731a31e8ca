#include "exporters/legend.h"

#include <algorithm>
#include <map>

#include "userspace/base/text.h"
#include "userspace/model/figure_text.h"

namespace bg {
namespace {

std::string OneLineLegend(const Profile& profile, const Omissions& omissions) {
  std::vector<std::string> parts = {"~ estimate"};
  if (std::ranges::any_of(profile.nodes,
                          [](const Node& node) { return node.measures.calls_unknown; })) {
    parts[0] += ", ? not counted";
  }
  if (profile.subtracted_cost > Duration(0)) parts.emplace_back("probe cost subtracted");
  std::vector<std::string> more;
  if (omissions.paths > 0) more.push_back(CountOf(omissions.paths, "more path"));
  if (omissions.parts_of_names) more.emplace_back("whole names");
  if (!more.empty()) parts.push_back("--full shows " + Joined(more, " and "));
  return Joined(parts, "; ") + ".";
}

// Such as "worker ×3, io, janitor". Empty unless the program has named some.
std::string ThreadNames(const Profile& profile) {
  constexpr size_t kMostNames = 4;
  if (profile.functions.empty() || profile.threads.size() < 2 ||
      std::ranges::none_of(profile.threads, HasOwnName))
    return "";
  std::map<std::string_view, size_t> counts;
  for (const Track& thread : profile.threads) ++counts[thread.thread_name];
  std::vector<std::pair<std::string_view, size_t>> commonest(counts.begin(), counts.end());
  std::ranges::stable_sort(commonest, std::greater(), [](const auto& each) { return each.second; });
  std::vector<std::string> names;
  for (const auto& [name, count] : std::span(commonest).first(std::min(counts.size(), kMostNames)))
    names.push_back(Printable(name) + (count > 1 ? fmt::format(" ×{}", count) : ""));
  if (counts.size() > kMostNames)
    names.push_back(fmt::format("{} more", counts.size() - kMostNames));
  return Joined(names);
}

}  // namespace

void WriteLegend(const Profile& profile, const std::vector<Field>& fields,
                 const Omissions& omissions, Output& output) {
  const TextStyle style(output);
  const auto say = [&](const std::string& line) { output.Print("{}\n", style.Dim("# " + line)); };
  if (const std::string threads = ThreadNames(profile); !threads.empty())
    say("Threads: " + threads + ".");
  const bool has_estimates = AllCalls(profile).estimated;
  if (has_estimates && profile.run.samples_muted_functions) {
    say(OneLineLegend(profile, omissions));
  } else {
    if (omissions.paths > 0) {
      say(fmt::format("{} left out; --full shows every path{}.",
                      CountOf(omissions.paths, "small path"),
                      omissions.parts_of_names ? ", and whole names" : ""));
    } else if (omissions.parts_of_names) {
      say("--full shows whole names.");
    }
    if (profile.subtracted_cost > Duration(0)) {
      say(fmt::format("{} of probe cost is subtracted from these times; --raw leaves it in.",
                      FormatDuration(profile.subtracted_cost)));
    }
    if (has_estimates) say("~ marks an estimate, scaled up from the calls that were traced.");
  }

  const bool is_timed = DefaultWeight(profile) == Weight::kTime;
  const bool shows_samples = !is_timed || std::ranges::any_of(fields, [](Field field) {
    return field == Field::kSamples || field == Field::kSelfSamples;
  });
  if (!shows_samples || !profile.has_samples()) return;
  const char* ending = profile.run.samples_muted_functions ? " on a CPU"
                       : is_timed ? "; they are not part of the measured times"
                                  : "";
  say(fmt::format("{}, one for each {} of a thread's time{}.",
                  CountOf(profile.nodes[Profile::kRoot].measures.samples, "sample"),
                  FormatDuration(profile.run.sample_period), ending));
}

}  // namespace bg
