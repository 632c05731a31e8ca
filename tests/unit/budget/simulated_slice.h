// Does for a counting slice what bpf/slices.h does, from rates rather than hit by hit.
#pragma once

#include "tests/unit/budget/traffic.h"

namespace bg {

class SimulatedSlice {
 public:
  SimulatedSlice(CountingSlice slice, const Target& target, Timestamp now, std::mt19937& random);

  // The seconds until it next begins its cycles or ends, at the rates that `probes` has.
  double TimeToEvent(const ProbeGroup& probes, Timestamp now) const {
    return NextEvent(probes, now).seconds;
  }
  // Returns the functions whose calls were drawn for call samples.
  std::vector<FunctionKey> Advance(const ProbeGroup& probes, Timestamp from, Timestamp to);
  void Cut() { counts_.state = SliceCounts::State::kCut; }

  bool is_open() const { return counts_.state == SliceCounts::State::kOpen; }
  SliceCounts Read() const;

 private:
  struct Event {
    double seconds = 0;
    bool is_cut = false;  // Or else it is a call of the reference.
  };

  Event NextEvent(const ProbeGroup& probes, Timestamp now) const;
  void Flow(const ProbeGroup& probes, double seconds, bool ends_at_reference);
  void Count(size_t index, uint32_t calls);
  bool has_cycles() const { return counts_.first_cycle != Timestamp(); }

  CountingSlice slice_;
  const Target& target_;
  std::mt19937& random_;
  SliceCounts counts_;
  std::vector<double> phases_;  // How far each function is on the way to its next call.
  double cost_ = 0;
  double cost_before_cycles_ = 0;
  int draws_left_;
  std::vector<FunctionKey> drawn_;
};

}  // namespace bg
