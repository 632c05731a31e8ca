// An outermost call of a -F function is held back, with all that is inside it, until its end shows
// whether it was slow. When the memory for that is used up, a call that is slow already is passed
// on as it goes, and one that is not loses its further callees until it is.
#include <variant>

#include "userspace/analysis/filters/filter_stages.h"

namespace bg {
namespace {

class SlowCallFilter final : public EventStage {
 public:
  SlowCallFilter(const Filters& filters, const Catalog& catalog, EventSink& next)
      : EventStage(next),
        catalog_(catalog),
        watched_(filters.only, catalog),
        threshold_(filters.slower_than.value_or(Duration(0))),
        limit_(filters.held_bytes_limit) {}

  void OnTrack(TrackId id, const Track& track) override {
    if (id >= calls_.size()) calls_.resize(id + 1);
    next().OnTrack(id, track);
  }

  void OnEnter(const Enter& enter) override {
    Call& call = calls_[enter.track];
    if (call.depth == 0) {
      if (!watched_.Contains(enter.function)) return;
      call.enter = enter;
    } else if (IsFull(call) && TimeInside(call.enter, enter) > threshold_) {
      Release(call);
    }
    if (call.dropped_depth > 0 || (call.depth > 0 && IsFull(call))) {
      ++call.dropped_depth;
      ++call.dropped;
      return;
    }
    ++call.depth;
    if (call.is_slow) return next().OnEnter(enter);
    Hold(call, enter, enter.values);
  }

  void OnExit(const Exit& exit) override {
    Call& call = calls_[exit.track];
    if (call.depth == 0) return;
    if (call.dropped_depth > 0) {
      --call.dropped_depth;
      return;
    }
    if (--call.depth == 0 && TimeInside(call.enter, exit) > threshold_) Release(call);
    if (call.is_slow) {
      next().OnExit(exit);
    } else if (call.depth > 0) {
      Hold(call, exit, exit.values);
    }
    if (call.depth > 0) return;
    if (call.is_slow && call.dropped > 0) {
      next().OnNotice(
          {.anomaly = Anomaly::kCallsDropped,
           .time = exit.time,
           .count = call.dropped,
           .detail = "inside a slow call of " + catalog_.function(call.enter.function).name});
    }
    Forget(call);
    call.is_slow = false;
    call.dropped = 0;
  }

  // A gap outside the calls that are kept is still in the run's count of lost events.
  void OnGap(const Gap& gap) override {
    Call& call = calls_[gap.track];
    if (call.is_slow) return next().OnGap(gap);
    if (call.depth == 0) return;
    Gap* last = std::get_if<Gap>(&call.events.back());
    if (last != nullptr && IsFull(call)) {
      last->lost_events += gap.lost_events;
    } else {
      Hold(call, gap, {});
    }
  }

  void OnSample(const Sample& sample) override {
    Call& call = calls_[sample.track];
    if (call.is_slow) return next().OnSample(sample);
    if (call.depth == 0 || IsFull(call)) return;
    call.frames.insert(call.frames.end(), sample.frames.begin(), sample.frames.end());
    Charge(call, sample.frames.size_bytes());
    Hold(call, sample, {});
  }

 private:
  // Of the spans in a held event only the sizes are valid; the contents are in its Call.
  using Event = std::variant<Enter, Exit, Gap, Sample>;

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

  bool IsFull(const Call& call) const { return !call.is_slow && held_bytes_ >= limit_; }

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
        next().OnEnter(*enter);
      } else if (auto* exit = std::get_if<Exit>(&event)) {
        refill(exit->values, values);
        next().OnExit(*exit);
      } else if (auto* sample = std::get_if<Sample>(&event)) {
        refill(sample->frames, frames);
        next().OnSample(*sample);
      } else {
        next().OnGap(std::get<Gap>(event));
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

  const Catalog& catalog_;
  FunctionSet watched_;
  const Duration threshold_;
  const size_t limit_;
  size_t held_bytes_ = 0;
  std::vector<Call> calls_;
};

}  // namespace

Stage MakeSlowCallFilter(const Filters& filters, const Catalog& catalog, EventSink& next) {
  return std::make_unique<SlowCallFilter>(filters, catalog, next);
}

}  // namespace bg
