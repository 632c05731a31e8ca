#include "userspace/decode/waits/stretch_finder.h"

#include <utility>

namespace bg {
namespace {

constexpr Duration kOrdinaryPeriod = std::chrono::milliseconds(100);
// A thread that has this many waits in its queue goes on with what is known.
constexpr size_t kLongestQueue = 1 << 16;

}  // namespace

void StretchFinder::Add(const Track& thread, Wait wait, EventSink& sink) {
  Thread& state = threads_[thread.tid];
  if (state.track != thread) {
    state.track = thread;
    if (state.id) sink.OnTrack(*state.id, thread);
  }
  const Timestamp now = wait.ended;
  state.waits.push_back(std::move(wait));
  if (Advance(state, now, sink)) threads_.erase(thread.tid);
}

void StretchFinder::Resume(Timestamp now, EventSink& sink) {
  for (const Pid tid : std::exchange(held_up_, {})) {
    const auto thread = threads_.find(tid);
    if (thread != threads_.end() && Advance(thread->second, now, sink)) threads_.erase(thread);
  }
}

void StretchFinder::Finish(EventSink& sink) {
  Resume(Timestamp::max(), sink);
  for (auto& [tid, thread] : threads_) {
    TellOrdinary(thread, sink);
    if (thread.id) sink.OnTrackEnd(*thread.id);
  }
  threads_.clear();
}

bool StretchFinder::Advance(Thread& thread, Timestamp now, EventSink& sink) {
  bool has_ended = false;
  for (; !thread.waits.empty(); thread.waits.pop_front()) {
    Wait& wait = thread.waits.front();
    if (wait.site && !sites_.IsSettled(*wait.site, now) && thread.waits.size() < kLongestQueue) {
      held_up_.insert(thread.track.tid);
      return false;
    }
    Apply(thread, wait, sink);
    has_ended = !wait.site;
    if (!has_ended) continue;
    TellOrdinary(thread, sink);
    if (const std::optional<TrackId> id = std::exchange(thread.id, {})) sink.OnTrackEnd(*id);
  }
  return has_ended;
}

void StretchFinder::Apply(Thread& thread, Wait& wait, EventSink& sink) {
  if (thread.busy_since && wait.busy_since > thread.known_until) {
    CountOrdinary(thread, *thread.busy_since, wait.busy_since, wait.short_stretches,
                  wait.short_time);
    thread.busy_since = wait.busy_since;
  }
  if (wait.is_after_loss) thread.busy_since.reset();
  thread.known_until = std::max(thread.known_until, wait.ended);
  const bool is_for_work = wait.site && sites_.IsForWork(*wait.site);
  if (wait.block) {
    if (is_for_work) wait.block->what.state = ThreadState::kIdle;
    sink.OnActivity(*wait.block);
  }
  if (wait.site && (!is_for_work || (wait.reads_ready && thread.busy_since))) return;

  if (const std::optional<Timestamp> start = std::exchange(thread.busy_since, {}))
    EndStretch(thread, *start, std::max(*start, wait.began), wait.ending, sink);
  if (!wait.site) return;
  const FunctionId marker = sites_.StretchAfter(*wait.site);
  if (marker != thread.ordinary.function || wait.ended - thread.ordinary.since >= kOrdinaryPeriod)
    TellOrdinary(thread, sink);
  thread.ordinary.function = marker;
  thread.busy_since = wait.ended;
}

void StretchFinder::EndStretch(Thread& thread, Timestamp start, Timestamp end, Ending ending,
                               EventSink& sink) {
  has_found_any_ = true;
  if (end - start < floor_) {
    if (ending == Ending::kReturned) CountOrdinary(thread, start, end, 1, end - start);
    return;
  }
  TellOrdinary(thread, sink);
  if (!thread.id) {
    thread.id = next_track_++;
    sink.OnTrack(*thread.id, thread.track);
  }
  sink.OnEnter({.track = *thread.id, .function = thread.ordinary.function, .time = start});
  sink.OnExit({.track = *thread.id, .time = end, .ending = ending});
}

void StretchFinder::CountOrdinary(Thread& thread, Timestamp since, Timestamp until, uint64_t count,
                                  Duration time) {
  if (count == 0) return;
  has_found_any_ = true;
  OrdinaryCalls& ordinary = thread.ordinary;
  if (ordinary.count == 0) ordinary.since = since;
  ordinary.tid = thread.track.tid;
  ordinary.until = until;
  ordinary.count += count;
  ordinary.total += time;
}

void StretchFinder::TellOrdinary(Thread& thread, EventSink& sink) {
  if (thread.ordinary.count > 0) sink.OnOrdinaryCalls(thread.ordinary);
  thread.ordinary = {.function = thread.ordinary.function};
}

}  // namespace bg
