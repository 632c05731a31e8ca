// An outermost call of a -F function, or else a stretch, is held back with all that is inside it,
// until its end shows whether it was slow. When the memory for that is used up, a call that is slow
// already is passed on as it goes, and one that is not loses its further callees until it is.
//
// The samples that give muted functions their time are on tracks of their own. Each is held with
// the open call of its thread. So are activities, and those of the quick calls are summed up.
#include <algorithm>
#include <set>
#include <variant>

#include "userspace/analysis/filters/filter_stages.h"
#include "userspace/analysis/filters/ordinary_sums.h"
#include "userspace/model/activity_log.h"

namespace bg {
namespace {

class SlowCallFilter final : public MutingAwareStage {
 public:
  SlowCallFilter(const Filters& filters, const Catalog& catalog, EventSink& next)
      : MutingAwareStage(catalog, next),
        watched_(filters.only, catalog),
        threshold_(filters.slower_than.value_or(Duration(0))),
        limit_(filters.held_bytes_limit),
        ordinary_(next) {}

  void OnBegin(const Run& run) override {
    Run filtered = run;
    filtered.slower_than = std::max(threshold_, run.slower_than.value_or(Duration()));
    has_activities_ = run.watches_waits;
    MutingAwareStage::OnBegin(filtered);
  }

  void OnTrack(TrackId id, const Track& track) override {
    if (id >= calls_.size()) calls_.resize(id + 1);
    tracks_.resize(calls_.size());
    if (tracks_[id].serial == 0) {
      tracks_[id] = {++last_serial_, {track.pid, track.tid}, track.kind == StackKind::kGoroutine};
    }
    next().OnTrack(id, track);
  }

  void OnTrackEnd(TrackId id) override {
    tracks_[id] = {};
    next().OnTrackEnd(id);
  }

  void OnEnter(const Enter& enter) override {
    Call& call = calls_[enter.track];
    if (call.depth == 0) {
      if (!IsWatched(enter.function) ||
          muted().IsContext(enter.function, enter.beginning, enter.time)) {
        return;
      }
      call.enter = enter;
      if (muted().are_sampled()) open_.emplace(tracks_[enter.track].thread, enter.track);
    } else if (IsFull(call) && TimeInside(call.enter, enter) > threshold_) {
      Release(call);
    }
    if (call.dropped_depth > 0 || (call.depth > 0 && IsFull(call))) {
      ++call.dropped_depth;
      ++call.dropped;
      return;
    }
    ++call.depth;
    if (call.is_slow) return Pass(&EventSink::OnEnter, enter);
    Hold(call, enter, enter.values);
  }

  void OnExit(const Exit& exit) override {
    Call& call = calls_[exit.track];
    if (call.depth == 0) return;
    if (call.dropped_depth > 0) {
      --call.dropped_depth;
      return;
    }
    if (--call.depth == 0) Judge(call, exit);
    if (call.is_slow) {
      Pass(&EventSink::OnExit, exit);
    } else if (call.depth > 0) {
      Hold(call, exit, exit.values);
    }
    if (call.depth > 0) return;
    if (call.is_slow && call.dropped > 0) {
      next().OnNotice({.anomaly = Anomaly::kCallsDropped,
                       .time = exit.time,
                       .count = call.dropped,
                       .detail = "those inside a slow call of " +
                                 catalog().function(call.enter.function).name});
    }
    Forget(call);
    call.is_slow = false;
    call.dropped = 0;
    open_.erase({tracks_[exit.track].thread, exit.track});
  }

  // A gap outside the calls that are kept is still in the run's count of lost events.
  void OnGap(const Gap& gap) override {
    Call& call = calls_[gap.track];
    if (call.is_slow) return Pass(&EventSink::OnGap, gap);
    if (call.depth == 0) return;
    Gap* last = std::get_if<Gap>(&call.events.back());
    if (last != nullptr && IsFull(call)) {
      last->lost_events += gap.lost_events;
    } else {
      Hold(call, gap, {});
    }
  }

  void OnSample(const Sample& sample) override {
    Call* call = CallAround(sample);
    if (call == nullptr || IsFull(*call)) return;
    if (call->is_slow) return PassSample(sample);
    call->frames.insert(call->frames.end(), sample.frames.begin(), sample.frames.end());
    Charge(*call, sample.frames.size_bytes());
    Hold(*call, HeldSample{sample, tracks_[sample.track].serial}, {});
  }

  void OnActivity(const Activity& activity) override { activities_.Add(activity); }

  void OnOrdinaryCalls(const OrdinaryCalls& calls) override {
    ordinary_.Add(calls, activities_.TakeLast(calls));
  }

  void OnProgress(const Progress& progress) override {
    ordinary_.FlushIfDue(progress.time);
    next().OnProgress(progress);
  }

  void OnEnd(const Outcome& outcome) override {
    ordinary_.Flush();
    next().OnEnd(outcome);
  }

  // Neither tells which calls were made inside slow ones.
  void OnCallSample(const CallSample& /*sample*/) override {}
  void OnEstimate(const Estimate& /*estimate*/) override {}

 private:
  struct HeldSample {
    Sample sample;
    uint64_t track_serial = 0;
  };

  // Of the spans in a held event only the sizes are valid; the contents are in its Call.
  using Event = std::variant<Enter, Exit, Gap, HeldSample>;
  using Thread = std::pair<Pid, Pid>;

  struct TrackState {
    uint64_t serial = 0;  // 0 once it has ended. Unlike its id, it is never used again.
    Thread thread;
    bool is_goroutine = false;  // Its thread is only the first that it ran on.
    Timestamp passed_until = Timestamp::min();
  };

  struct Call {
    Enter enter;
    size_t depth = 0;  // 0 between calls.
    bool is_slow = false;
    size_t dropped_depth = 0;
    uint64_t dropped = 0;
    size_t bytes = 0;
    std::vector<Event> events;
    std::vector<Value> values;
    std::vector<SampledFrame> frames;
  };

  // A thread keeps this much memory from one call to the next.
  static constexpr size_t kReusedBytes = 16 << 10;

  bool IsWatched(FunctionId function) {
    return watched_.has_patterns() ? watched_.Contains(function)
                                   : IsStretch(catalog().function(function));
  }

  // At the end of a watched call.
  void Judge(Call& call, const Exit& exit) {
    const TrackState& track = tracks_[exit.track];
    std::vector<Activity> inside;
    if (!track.is_goroutine)
      inside = activities_.TakeLast(track.thread.second, call.enter.time, exit.time);
    Duration time = KnownTime(muted(), call.enter, exit);
    if (!watched_.has_patterns()) time -= std::min(time, TimeBehindTracer(inside));
    if (call.is_slow || time > threshold_) {
      for (const Activity& activity : inside) next().OnActivity(activity);
      Release(call);
    } else if (has_activities_ && call.enter.beginning == Beginning::kCalled &&
               exit.ending != Ending::kUnfinished && exit.ending != Ending::kUnseen) {
      ordinary_.Add({call.enter.function, 0, call.enter.time, exit.time, 1, time}, inside);
    }
  }

  bool IsFull(const Call& call) const { return !call.is_slow && held_bytes_ >= limit_; }

  // The open call inside which the sample was taken, if there is one.
  Call* CallAround(const Sample& sample) {
    if (calls_[sample.track].depth > 0) return &calls_[sample.track];
    if (!StandsForTime(sample)) return nullptr;
    const Thread& thread = tracks_[sample.track].thread;
    for (auto open = open_.lower_bound({thread, 0}); open != open_.end() && open->first == thread;
         ++open) {
      Call& call = calls_[open->second];
      if (sample.time >= call.enter.time &&
          std::ranges::count(sample.frames, call.enter.function, &SampledFrame::function) > 0) {
        return &call;
      }
    }
    return nullptr;
  }

  template <typename Passed>
  void Pass(void (EventSink::*method)(const Passed&), const Passed& event) {
    tracks_[event.track].passed_until = event.time;
    (next().*method)(event);
  }

  // The fibers of a thread share its track of samples, and their calls may end in any order.
  void PassSample(Sample sample) {
    sample.time = std::max(sample.time, tracks_[sample.track].passed_until);
    Pass(&EventSink::OnSample, sample);
  }

  void Charge(Call& call, size_t bytes) {
    call.bytes += bytes;
    held_bytes_ += bytes;
  }

  void Hold(Call& call, const Event& event, std::span<const Value> values) {
    call.events.push_back(event);
    Charge(call, sizeof(event));
    for (const Value& value : values) {
      call.values.push_back(value);
      Charge(call, sizeof(value) + value.text.size());
    }
  }

  void Release(Call& call) {
    std::span<const Value> values = call.values;
    std::span<const SampledFrame> frames = call.frames;
    const auto refill = [](auto& span, auto& store) {
      span = store.first(span.size());
      store = store.subspan(span.size());
    };
    for (Event& event : call.events) {
      if (auto* enter = std::get_if<Enter>(&event)) {
        refill(enter->values, values);
        Pass(&EventSink::OnEnter, *enter);
      } else if (auto* exit = std::get_if<Exit>(&event)) {
        refill(exit->values, values);
        Pass(&EventSink::OnExit, *exit);
      } else if (auto* held = std::get_if<HeldSample>(&event)) {
        Sample& sample = held->sample;
        refill(sample.frames, frames);
        // A sample whose own track has ended meanwhile joins that of the call.
        if (tracks_[sample.track].serial != held->track_serial) {
          sample.track = call.enter.track;
          sample.time = tracks_[sample.track].passed_until;
        }
        PassSample(sample);
      } else {
        Pass(&EventSink::OnGap, std::get<Gap>(event));
      }
    }
    Forget(call);
    call.is_slow = true;
  }

  void Forget(Call& call) {
    const auto empty = [&](auto& list) {
      list.clear();
      if (call.bytes > kReusedBytes) list.shrink_to_fit();
    };
    empty(call.events);
    empty(call.values);
    empty(call.frames);
    held_bytes_ -= std::exchange(call.bytes, 0);
  }

  FunctionSet watched_;
  const Duration threshold_;
  const size_t limit_;
  OrdinarySums ordinary_;
  ActivityLog activities_;
  bool has_activities_ = false;
  size_t held_bytes_ = 0;
  std::vector<Call> calls_;
  std::vector<TrackState> tracks_;
  uint64_t last_serial_ = 0;
  std::set<std::pair<Thread, TrackId>> open_;  // The tracks that are inside a watched call.
};

}  // namespace

Stage MakeSlowCallFilter(const Filters& filters, const Catalog& catalog, EventSink& next) {
  return std::make_unique<SlowCallFilter>(filters, catalog, next);
}

}  // namespace bg
