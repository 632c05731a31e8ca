#include "exporters/sample_digest.h"

#include <algorithm>

#include "exporters/text_style.h"
#include "exporters/wait_text.h"

namespace bg {
namespace {

constexpr Duration kSummaryPeriod = std::chrono::seconds(1);
constexpr size_t kPathsInACall = 10;
constexpr size_t kEndsInASummary = 3;
// A call can last for the whole run. Beyond this many paths, it only adds up the time of others.
constexpr size_t kMostPathsKept = 4096;

using TimedPath = std::pair<std::vector<FunctionId>, Duration>;

std::vector<FunctionId> FunctionsOf(const Sample& sample) {
  std::vector<FunctionId> path(sample.frames.size());
  std::ranges::transform(sample.frames, path.begin(), &SampledFrame::function);
  return path;
}

// The empty path stands for those that found no room.
void AddPathTime(std::map<std::vector<FunctionId>, Duration>& paths,
                 const std::vector<FunctionId>& path, Duration time) {
  const bool has_room = paths.size() < kMostPathsKept || paths.contains(path);
  AddCapped(paths[has_room ? path : std::vector<FunctionId>()], time);
}

std::vector<TimedPath> LongestFirst(const std::map<std::vector<FunctionId>, Duration>& paths) {
  std::vector<TimedPath> sorted(paths.begin(), paths.end());
  std::ranges::stable_sort(sorted, std::greater(), &TimedPath::second);
  return sorted;
}

bool HasSeenBeginning(const Span& span) { return span.beginning != Beginning::kUnderWay; }

}  // namespace

bool SampleDigest::AddToCall(const Sample& sample, const Thread& thread,
                             std::span<const Span> open) {
  const Path path = FunctionsOf(sample);
  const auto holds = [&](const Span& span) {
    return HasSeenBeginning(span) && span.start <= sample.time &&
           std::ranges::count(path, span.function) > 0;
  };
  const auto innermost = std::find_if(open.rbegin(), open.rend(), holds);
  if (innermost == open.rend()) return false;
  AddPathTime(calls_[{innermost->track, innermost->depth}], path, sample.span);
  // A call such as main may not end before the run does, and the reader should not wait for that.
  if (sample.time - std::ranges::find_if(open, holds)->start >= kSummaryPeriod) {
    AddEnd(thread, path, sample.time, sample.span);
  }
  return true;
}

void SampleDigest::AddToThread(const Sample& sample, const Thread& thread) {
  AddEnd(thread, FunctionsOf(sample), sample.time, sample.span);
}

std::vector<SampleDigest::Row> SampleDigest::EndCall(const Thread& thread,
                                                     std::span<const Span> open) {
  const Span& call = open.back();
  const auto kept = calls_.extract({call.track, call.depth});
  if (!kept) return {};
  if (call.end - call.start >= period_) return Rows(call.function, kept.mapped());
  const auto caller = std::find_if(open.rbegin() + 1, open.rend(), HasSeenBeginning);
  for (const auto& [path, time] : kept.mapped()) {
    if (caller != open.rend()) {
      AddPathTime(calls_[{call.track, caller->depth}], path, time);
    } else {
      AddEnd(thread, path, call.end, time);
    }
  }
  return {};
}

std::vector<SampleDigest::Summary> SampleDigest::TakeDue(Timestamp now) {
  std::vector<Summary> summaries;
  while (!due_.empty() && now - due_.begin()->first >= kSummaryPeriod) {
    const Thread thread = due_.extract(due_.begin()).value().second;
    // A thread that does nothing but wait gets one line for all of that wait.
    const PathTimes& ends = threads_.at(thread).ends;
    const FunctionId last = ends.begin()->first.back();
    if (ends.size() == 1 && catalog_.function(last).kind == FunctionKind::kOffCpu) continue;
    summaries.push_back(Summarize(thread, threads_.extract(thread).mapped()));
  }
  return summaries;
}

std::optional<SampleDigest::Summary> SampleDigest::TakeRest(const Thread& thread) {
  const auto times = threads_.extract(thread);
  if (!times) return std::nullopt;
  due_.erase({times.mapped().since, thread});
  return Summarize(thread, times.mapped());
}

// Where no function is muted, the calls already show all that a sample could.
bool SampleDigest::HasMuted(std::span<const FunctionId> path) const {
  return std::ranges::any_of(path, [&](FunctionId id) { return muted_.WasEverMuted(id); });
}

void SampleDigest::AddEnd(const Thread& thread, const Path& path, Timestamp at, Duration time) {
  if (!HasMuted(path)) return;
  const bool waits = catalog_.function(path.back()).kind == FunctionKind::kOffCpu;
  ThreadTimes& times = threads_.try_emplace(thread, ThreadTimes{at, at}).first->second;
  times.until = std::max(times.until, at);
  AddCapped(times.ends[Path(path.end() - (waits ? 2 : 1), path.end())], time);
  due_.emplace(times.since, thread);
}

std::vector<SampleDigest::Row> SampleDigest::Rows(FunctionId function,
                                                  const PathTimes& paths) const {
  PathTimes from_call;
  bool is_news = false;
  Duration others{};
  for (const auto& [path, time] : paths) {
    const Path rest(std::ranges::find(path, function), path.end());
    is_news |= HasMuted(rest);
    AddCapped(rest.empty() ? others : from_call[rest], time);
  }
  if (!is_news) return {};
  std::vector<Row> rows;
  for (const auto& [path, time] : LongestFirst(from_call)) {
    if (rows.size() == kPathsInACall) {
      AddCapped(others, time);
      continue;
    }
    const std::span<const FunctionId> below = std::span(path).subspan(1);
    const bool is_own = below.empty() || catalog_.function(below[0]).kind == FunctionKind::kOffCpu;
    rows.push_back({time, PathText(is_own ? path : below)});
  }
  if (others > Duration(0)) rows.push_back({others, "other paths"});
  return rows;
}

SampleDigest::Summary SampleDigest::Summarize(const Thread& thread,
                                              const ThreadTimes& times) const {
  Duration all{};
  for (const auto& [end, time] : times.ends) AddCapped(all, time);
  const auto share = [&](Duration time) {
    const double percent = 100.0 * time / std::max(all, Duration(1));
    return percent < 0.5 ? "<1%" : fmt::format("{:.0f}%", percent);
  };
  std::vector<std::string> parts;
  Duration others = all;
  for (const auto& [end, time] : LongestFirst(times.ends)) {
    if (parts.size() == kEndsInASummary) {
      parts.push_back(share(others) + " others");
      break;
    }
    parts.push_back(share(time) + " " + PathText(end));
    others -= std::min(others, time);
  }
  return {thread.second, times.until, {all, Joined(parts)}};
}

std::string SampleDigest::PathText(std::span<const FunctionId> path) const {
  const bool waits =
      path.size() > 1 && catalog_.function(path.back()).kind == FunctionKind::kOffCpu;
  if (waits) path = path.first(path.size() - 1);
  return bg::PathText(catalog_, path) + (waits ? std::string(" ") + kOffCpuFrame : "");
}

}  // namespace bg
