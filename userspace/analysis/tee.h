#pragma once

#include "userspace/model/event.h"

namespace bg {

// Gives every event to two sinks.
class Tee : public EventSink {
 public:
  Tee(EventSink& first, EventSink& second) : first_(first), second_(second) {}

  void OnBegin(const Run& run) override { Both(&EventSink::OnBegin, run); }
  void OnTrack(TrackId id, const Track& track) override { Both(&EventSink::OnTrack, id, track); }
  void OnTrackEnd(TrackId id) override { Both(&EventSink::OnTrackEnd, id); }
  void OnEnter(const Enter& enter) override { Both(&EventSink::OnEnter, enter); }
  void OnExit(const Exit& exit) override { Both(&EventSink::OnExit, exit); }
  void OnGap(const Gap& gap) override { Both(&EventSink::OnGap, gap); }
  void OnSample(const Sample& sample) override { Both(&EventSink::OnSample, sample); }
  void OnCallSample(const CallSample& sample) override { Both(&EventSink::OnCallSample, sample); }
  void OnEstimate(const Estimate& estimate) override { Both(&EventSink::OnEstimate, estimate); }
  void OnActivity(const Activity& activity) override { Both(&EventSink::OnActivity, activity); }
  void OnOrdinaryCalls(const OrdinaryCalls& calls) override {
    Both(&EventSink::OnOrdinaryCalls, calls);
  }
  void OnNotice(const Notice& notice) override { Both(&EventSink::OnNotice, notice); }
  void OnMuting(const Muting& muting) override { Both(&EventSink::OnMuting, muting); }
  void OnProgress(const Progress& progress) override { Both(&EventSink::OnProgress, progress); }
  void OnEnd(const Outcome& outcome) override { Both(&EventSink::OnEnd, outcome); }

 private:
  template <typename Method, typename... Arguments>
  void Both(Method method, const Arguments&... arguments) {
    (first_.*method)(arguments...);
    (second_.*method)(arguments...);
  }

  EventSink& first_;
  EventSink& second_;
};

}  // namespace bg
