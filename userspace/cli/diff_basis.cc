#include "userspace/cli/diff_basis.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "exporters/text_style.h"
#include "userspace/base/text.h"

namespace bg {
namespace {

// Finds where a flight recording begins.
struct ForgottenStart final : EventSink {
  void OnNotice(const Notice& notice) override {
    if (notice.anomaly == Anomaly::kOlderCallsDropped) until = std::max(until, notice.time);
  }

  Timestamp until;
};

// The --duration that a run was recorded with, if that is what ended it.
std::optional<Duration> ReachedDuration(const Profile& profile) {
  constexpr std::string_view kJoined = "--duration=";
  const std::vector<std::string>& words = profile.run.command_line;
  for (size_t at = 0; at < words.size() && words[at] != "--"; ++at) {
    const bool is_joined = words[at].starts_with(kJoined);
    if (!is_joined && (words[at] != "--duration" || at + 1 == words.size())) continue;
    const Result<Duration> limit =
        ParseDuration(is_joined ? words[at].substr(kJoined.size()) : words[at + 1]);
    if (limit && profile.outcome.totals.time - profile.run.start >= *limit) return *limit;
  }
  return std::nullopt;
}

// Overloads are one function here, as in the comparison. Adds the function's name to `names`.
Result<Measures> CallsToDivideBy(const NamePattern& pattern, const Profile& profile,
                                 std::string_view side, std::set<std::string>& names) {
  const std::string text = Printable(pattern.text());
  if (!profile.has_calls()) {
    return Fail(fmt::format("the recording from {} holds no calls, so none of '{}' to divide by",
                            side, text),
                "make it with `record`, loosen the filters, or pass --per-second");
  }
  Measures sum;
  bool is_known = false;
  for (const FunctionProfile& row : profile.functions) {
    const Function& function = profile.function(row.function);
    if (!pattern.Matches(function, *profile.catalog)) continue;
    is_known = true;
    names.insert(Abbreviate(Printable(FrameName(function)), kLineWidth));
    AddOwn(sum, row.measures);
  }
  if (sum.calls_unknown) {
    return Fail(
        fmt::format("the calls of '{}' were not all counted in the recording from {}", text, side),
        "record with -P to probe fewer functions, or pass --per-second");
  }
  if (sum.calls == 0) {
    const bool was_seen = is_known || pattern.MatchesAnyIn(*profile.catalog);
    return Fail(fmt::format("the recording from {} holds no call of '{}'{}", side, text,
                            was_seen ? "" : pattern.NearestIn(*profile.catalog)),
                "name a function that both runs call and the filters keep; `report` lists them");
  }
  return sum;
}

Status DivideByCalls(const NamePattern& pattern, const Profile& before, const Profile& after,
                     Basis& basis) {
  constexpr size_t kMostNames = 3;
  std::set<std::string> names;
  BG_ASSIGN(basis.before.calls, CallsToDivideBy(pattern, before, "before", names));
  BG_ASSIGN(basis.after.calls, CallsToDivideBy(pattern, after, "after", names));
  if (names.size() > 1) {
    std::vector<std::string> some(names.begin(), names.end());
    if (some.size() > kMostNames) {
      some.resize(kMostNames);
      some.emplace_back("...");
    }
    return FailUsage(fmt::format("--per-call '{}' matches {}: {}", Printable(pattern.text()),
                                 CountOf(names.size(), "function"), Joined(some)),
                     "name one of them");
  }
  basis.kind = Basis::Kind::kPerCall;
  basis.function = *names.begin();
  return {};
}

}  // namespace

Result<ComparedRun> ReadComparedRun(InputOptions input, Catalog& catalog) {
  ForgottenStart forgotten;
  BG_ASSIGN(Profile profile, input.Read(catalog, &forgotten));
  const auto resolve = [&](const Moment& moment) {
    return (moment.is_elapsed ? profile.run.start : Timestamp()) + moment.time;
  };
  Timestamp from = std::max(profile.run.start, forgotten.until);
  Timestamp until = profile.outcome.totals.time;
  if (input.filters.from) from = std::max(from, resolve(*input.filters.from));
  if (input.filters.until) until = std::min(until, resolve(*input.filters.until));
  return ComparedRun{std::move(profile), std::max(until, from) - from};
}

void BasisOptions::Declare(Options& options) {
  options.Flag("--per-second", per_second_,
               "Compare rates (default for runs of different --duration)");
  options.Single("--per-call", "FUNC", PatternsInto(per_call_, "--per-call"),
                 "Divide each run by its calls of FUNC");
  options.Flag("--totals", totals_, "Compare totals (default for any other runs)");
}

Status BasisOptions::Check() const {
  std::vector<std::string> given;
  if (per_second_) given.emplace_back("--per-second");
  if (!per_call_.empty()) given.emplace_back("--per-call");
  if (totals_) given.emplace_back("--totals");
  if (given.size() <= 1) return {};
  return FailUsage(Joined(given, " and ") + " cannot be combined", "pass one of them");
}

Result<Basis> BasisOptions::Choose(const ComparedRun& before, const ComparedRun& after) const {
  Basis basis{.before = {.length = before.length}, .after = {.length = after.length}};
  if (!per_call_.empty()) {
    BG_TRY(DivideByCalls(per_call_[0], before.profile, after.profile, basis));
  } else if (per_second_) {
    if (std::min(before.length, after.length) == Duration::zero()) {
      return Fail(fmt::format("the recording from {} covers no time, so it has no rates",
                              before.length == Duration::zero() ? "before" : "after"),
                  "check any -r against the length that `info` gives");
    }
    basis.kind = Basis::Kind::kPerSecond;
  } else if (!totals_ && basis.lengths_differ()) {
    const std::optional<Duration> first = ReachedDuration(before.profile);
    const std::optional<Duration> second = ReachedDuration(after.profile);
    if (first && second && *first != *second) basis.kind = Basis::Kind::kPerSecond;
  }
  return basis;
}

}  // namespace bg
