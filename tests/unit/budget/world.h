// The probes of a simulated target, in virtual time. It knows the true calls and the true cost, and
// fails the test when the policy asks for something that the real probes could not do.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <list>
#include <map>

#include "tests/unit/budget/simulated_slice.h"

namespace bg {

class World final : public Probes {
 public:
  // The calibration, as on the build machine.
  static constexpr Duration kCountedHit{1000};
  static constexpr Duration kRecordedHit{1500};
  static constexpr Duration kSnapshot{1500};
  static constexpr Duration kSampleCost = 6 * kRecordedHit;
  static constexpr uint32_t kSitesOfFunction = 2;

  // What is so of one function, and what the policy has made of it.
  struct Record {
    enum class State : uint8_t { kUnplanned, kMuted, kArmed, kGone };

    State state = State::kUnplanned;
    double true_calls = 0;
    double armed_calls = 0;
    double armed_calls_at_mark = 0;
    CallIncrement estimate;  // The sum of them all.
    bool has_estimate = false;
    bool is_exact = false;  // It has been armed since the start.
    uint32_t armings = 0;
    uint32_t slices = 0;  // Of counting and of timing.
    uint32_t timings = 0;
    uint32_t refusals = 0;
  };

  struct Totals {
    double hit_seconds = 0;
    double sample_seconds = 0;
    double link_seconds = 0;
    uint64_t samples = 0;
    uint64_t failed_links = 0;
    double requests = 0;
    double unprobed_requests = 0;  // That there would have been with no tracer.
    double delayed_seconds = 0;    // In which some request was longer by over kLongDelay.

    double seconds() const { return hit_seconds + sample_seconds + link_seconds; }
  };
  static constexpr Duration kLongDelay = std::chrono::microseconds(500);

  struct SeenStack {
    Timestamp time;
    Pid pid = 0;
    std::vector<FunctionKey> functions;
    std::optional<Duration> cpu_time;  // A call sample has none.
  };

  World(Target target, uint32_t seed);

  Timestamp Now() override { return now_; }
  void WaitUntil(Timestamp time) override;
  Outcome Arm(std::span<const FunctionKey> functions, bool from_start) override;
  Outcome Mute(std::span<const FunctionKey> functions) override;
  size_t SpareLinks() override;
  Duration ArmedCost() override { return FromSeconds(armed_bill_); }
  void SetAlarm(Duration cost) override { alarm_at_ = ToSeconds(cost); }
  std::vector<Heat> HeatSinceMark() override;
  void Mark() override;
  uint32_t CallsOf(FunctionKey function) override;
  Outcome OpenSlice(uint32_t slot, const CountingSlice& slice) override;
  SliceCounts ReadSlice(uint32_t slot) override { return slots_.at(slot).slice.value().Read(); }
  void CloseSlice(uint32_t slot) override;
  Duration CostOfSlot(uint32_t slot) override { return FromSeconds(slots_.at(slot).bill); }
  Outcome OpenTiming(std::span<const FunctionKey> functions, Pid pid, Duration enough) override;
  void CloseTiming() override;
  Duration TimingCost() override { return FromSeconds(timing_bill_); }
  void SetSamplePeriod(Duration period) override;
  void PauseSamples(bool pause) override;
  Duration SamplingCost() override { return FromSeconds(totals_.sample_seconds); }
  Duration CostOfSample() override { return kSampleCost; }
  Duration PlanningCost() override { return planning_cost_; }
  void Plan(std::span<const FunctionKey> functions) override;
  void Report(std::span<const CallIncrement> estimates) override;
  void SetPartial(bool is_partial) override;

  // The rest is for whoever drives the policy.
  void ChangeAt(Timestamp time, std::function<void(Target&)> change);
  void SetState(FunctionKey key, Record::State state);
  // The run begins: calls count from here on.
  void ForgetCalls();
  // Returns the cost of giving a new process all that is armed.
  Duration AdoptChild();
  void AddPlanningCost(Duration cost) { planning_cost_ += cost; }
  std::vector<SeenStack> TakeStacks();
  std::vector<FunctionKey> TakePlanRequests() { return std::exchange(plan_requests_, {}); }

  const Target& target() const { return target_; }
  const Traffic& traffic() const { return traffic_; }
  const Record& record(FunctionKey key) const { return records_[key]; }
  const Totals& totals() const { return totals_; }
  bool is_partial() const { return is_partial_; }
  // Whether a slice has probes in this file.
  bool IsSliced(FileKey file) const;
  // Whether no slice is open and no sample is taken.
  bool is_at_rest() const;

 private:
  struct Slot {
    std::optional<SimulatedSlice> slice;
    std::optional<ProbeGroup> probes;
    double bill = 0;
  };
  // Probes that are on their way in or out. They are hit, but record nothing.
  struct Passing {
    ProbeGroup probes;
    Timestamp until;
    double* bill = nullptr;
  };

  // These are in world_time.cc.
  void Pass(Duration length);
  void AdvanceTowards(Timestamp time);
  void Solve();
  Timestamp NextEvent(Timestamp latest) const;
  void RunProbes(Timestamp to);
  void TakeSamples(double seconds);
  Pid DrawProcess(size_t loop);

  // One way, in or out.
  Duration LinkTime(size_t sites, size_t processes) const;
  // Lets the time pass in which the probes go in. Returns the cost of both ways.
  Duration Link(const ProbeGroup& probes, size_t sites, double* bill);
  void Unlink(ProbeGroup probes, size_t sites, double* bill);
  // Sorts out those of `functions` that cannot be linked.
  Outcome Try(std::span<const FunctionKey> functions);
  void ExpectPlanned(FunctionKey key) const;

  Target target_;
  std::mt19937 random_;
  Traffic traffic_;
  Timestamp now_;
  Timestamp next_tick_;
  std::multimap<Timestamp, std::function<void(Target&)>> changes_;
  bool is_solved_ = false;
  std::vector<Record> records_;
  Totals totals_;

  ProbeGroup armed_;
  ProbeGroup pinned_;
  std::array<Slot, kSlots> slots_;
  std::optional<ProbeGroup> timing_;
  std::list<Passing> passing_;
  bool is_partial_ = false;
  double armed_bill_ = 0;
  double timing_bill_ = 0;
  double alarm_at_ = std::numeric_limits<double>::infinity();
  double timing_alarm_at_ = 0;
  bool has_alarm_ = false;

  Duration sample_period_{};
  int pauses_ = 0;
  std::vector<double> unsampled_seconds_;  // For each loop.
  double paused_seconds_ = 0;              // Of the targets' work, which later samples stand for.
  std::deque<SeenStack> stacks_;
  std::vector<FunctionKey> plan_requests_;
  Duration planning_cost_{};
};

}  // namespace bg
