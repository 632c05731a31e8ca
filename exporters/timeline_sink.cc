#include "exporters/timeline_sink.h"

#include <fmt/core.h>

namespace bg {
namespace {

Value SliceRemark(std::string name, std::string text) {
  return {.name = std::move(name), .kind = Value::Kind::kText, .text = std::move(text)};
}

const char* EndingRemark(Ending ending) {
  if (ending == Ending::kUnwound) return "unwound";
  return ending == Ending::kUnfinished ? "unfinished" : "unseen, so its time is a guess";
}

}  // namespace

std::string Lane::Name() const {
  const std::string& thread = track.thread_name.empty() ? track.program : track.thread_name;
  const std::string name =
      track.kind == StackKind::kThread
          ? fmt::format("{} {}", thread, track.tid)
          : fmt::format("{} {}", track.kind == StackKind::kFiber ? "fiber" : "goroutine",
                        track.number);
  return sampled ? name + " (sampled)" : name;
}

void TimelineSink::OnBegin(const Run& run) {
  start_ = run.start;
  muted_.OnBegin(run);
  sample_period_ = run.sample_period;
}

void TimelineSink::OnTrack(TrackId id, const Track& track) {
  if (id >= tracks_.size()) tracks_.resize(id + 1);
  tracks_[id].samples.lane.sampled = true;
  for (Lane* lane : {&tracks_[id].calls.lane, &tracks_[id].samples.lane}) {
    lane->track = track;
    if (lane->id != 0) OnLane(*lane);
  }
}

void TimelineSink::OnTrackEnd(TrackId id) {
  EndSampledSlices(tracks_[id].samples, 0);
  tracks_[id] = {};
}

TimelineSink::OpenLane& TimelineSink::Described(OpenLane& open) {
  if (open.lane.id == 0) {
    open.lane.id = ++lanes_;
    OnLane(open.lane);
  }
  return open;
}

void TimelineSink::OnEnter(const Enter& enter) {
  OpenLane& open = Described(tracks_[enter.track].calls);
  const auto depth = static_cast<uint32_t>(open.stack.size());
  const Slice& slice =
      open.stack.emplace_back(Slice{enter.function, depth, Elapsed(enter.time), enter.weight > 1,
                                    muted_.IsContext(enter.function, enter.beginning, enter.time)});
  open.drawn_until = slice.start;
  if (enter.beginning == Beginning::kCalled && !slice.estimated) {
    return OnSliceBegin(open.lane, slice, enter.values);
  }
  values_.assign(enter.values.begin(), enter.values.end());
  if (slice.is_context) {
    values_.push_back(SliceRemark("muted", "shown only as a caller; its length is not known"));
  } else if (enter.beginning == Beginning::kInSlice) {
    values_.push_back(SliceRemark("muted", "one of the few calls that were timed"));
  } else if (enter.beginning == Beginning::kUnderWay) {
    values_.push_back(SliceRemark("beginning", "already under way"));
  }
  if (slice.estimated) {
    values_.push_back(
        SliceRemark("estimated", fmt::format("stands for {:.1f} calls", enter.weight)));
  }
  OnSliceBegin(open.lane, slice, values_);
}

void TimelineSink::OnExit(const Exit& exit) {
  OpenLane& open = tracks_[exit.track].calls;
  std::span<const Value> values = exit.values;
  const bool is_context = open.stack.back().is_context;
  if (!is_context) open.drawn_until = Elapsed(exit.time);
  if (exit.ending != Ending::kReturned && !is_context) {
    values_.assign(values.begin(), values.end());
    values_.push_back(SliceRemark("ending", EndingRemark(exit.ending)));
    values = values_;
  }
  OnSliceEnd(open.lane, open.stack.back(), open.drawn_until, values);
  open.stack.pop_back();
}

void TimelineSink::OnGap(const Gap& gap) {
  placed_losses_ += gap.lost_events;
  OnMark(&Described(tracks_[gap.track].calls).lane, Elapsed(gap.time), kGapFrame,
         gap.lost_events == 0 ? "probes taken out" : CountOf(gap.lost_events, "event") + " lost");
}

// A sample starts where the last one ended unless half a period lies between them, which absorbs
// the timer's jitter and gives each sample exactly the length that it stands for.
void TimelineSink::OnSample(const Sample& sample) {
  OpenLane& open = Described(tracks_[sample.track].samples);
  if (Elapsed(sample.time) - open.sampled_until > sample_period_ / 2) {
    EndSampledSlices(open, 0);
    open.sampled_until = Elapsed(sample.time);
  }
  size_t depth = 0;
  while (depth < open.stack.size() && depth < sample.frames.size() &&
         open.stack[depth].function == sample.frames[depth].function) {
    ++depth;
  }
  EndSampledSlices(open, depth);
  for (; depth < sample.frames.size(); ++depth) {
    open.stack.push_back(
        {sample.frames[depth].function, static_cast<uint32_t>(depth), open.sampled_until});
    OnSliceBegin(open.lane, open.stack.back(), {});
  }
  AddCapped(open.sampled_until, sample.span);
}

void TimelineSink::EndSampledSlices(OpenLane& open, size_t depth) {
  for (; open.stack.size() > depth; open.stack.pop_back()) {
    OnSliceEnd(open.lane, open.stack.back(), open.sampled_until, {});
  }
}

void TimelineSink::OnNotice(const Notice& notice) {
  OnMark(nullptr, Elapsed(notice.time), fmt::format("[{}]", Describe(notice.anomaly).name),
         Explain(notice.anomaly, notice.count, notice.detail));
}

void TimelineSink::OnMuting(const Muting& muting) {
  muted_.OnMuting(muting);
  // Thousands of functions begin a run muted, which is no change.
  if (muted_.are_sampled() && muting.time <= start_) return;
  OnMark(nullptr, Elapsed(muting.time), muting.muted ? "[muted]" : "[unmuted]",
         FrameName(catalog_.function(muting.function)));
}

void TimelineSink::OnEnd(const Outcome& outcome) {
  if (outcome.totals.lost_events > placed_losses_) {
    OnMark(
        nullptr, Elapsed(outcome.totals.time), kGapFrame,
        CountOf(outcome.totals.lost_events - placed_losses_, "event") + " lost at unknown times");
  }
  OnFinish();
}

}  // namespace bg
