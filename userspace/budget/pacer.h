// Keeps the clock of one loop, by counting its reference: all the time where that is cheap, or
// else in some of its processes, or else at intervals.
#pragma once

#include "userspace/budget/cpu_pace.h"
#include "userspace/budget/slice_counter.h"

namespace bg {

class Pacer {
 public:
  // `counter` lends its slices for choosing and for comparing. `root` names the loop.
  Pacer(FunctionKey root, uint32_t slot, Probes& probes, Roster& roster, Accounts& accounts,
        SliceCounter& counter)
      : root_(root),
        slot_(slot),
        probes_(probes),
        roster_(roster),
        accounts_(accounts),
        counter_(counter) {}

  // `rivals` is the number of pacers that share the job. Returns when it wants to be called next.
  Timestamp Step(size_t rivals, bool may_disturb);
  // Stops the loop's clock, and gives up its reference.
  void Retire() { RetireAt(Timestamp::max()); }

  FunctionKey root() const { return root_; }
  uint32_t slot() const { return slot_; }
  // How much of the budget it can put to use.
  double weight() const;

 private:
  enum class Way : uint8_t {
    kArmed,  // And so counted anyway.
    kEverywhere,
    kInSomeProcesses,  // Samples tell how much of the work those do.
    kAtIntervals,
  };
  struct Watching {
    Way way = Way::kArmed;
    std::vector<Pid> processes;
    double part = 1;  // Of the loop's work, that those are taken to do.
    Timestamp opened_at;
    Timestamp ends_at = Timestamp::max();
    Duration least_length{};
    Timestamp tended_at;
    Timestamp read_at;
    uint32_t calls_read = 0;
    uint64_t samples_read = 0;
    Duration link_cost{};
    bool times_cycles = false;
  };

  Loop& loop() const { return roster_.loops().at(root_); }
  double BusyCpus(Timestamp now) const;
  double LoadOf(double rate, double part, Timestamp now) const;
  double StayingShare(size_t rivals, Timestamp now) const;
  std::vector<Pid> WorkingProcesses() const;
  std::vector<Pid> ProcessesToStayIn(double cost_a_second, size_t rivals, Timestamp now);
  Watching AtIntervals(double cost_a_second, Duration one_link);
  void Begin(size_t rivals);
  // The next clock answers for what the loop has done since `last_seen` without its reference.
  void RetireAt(Timestamp last_seen);
  Duration TakeCostOfHits();
  void ReviewReference();
  void Tend(size_t rivals, Timestamp now);
  double TakeWatchedPart(Timestamp now);
  // Returns the rate that it read, in the watched processes.
  double Read();
  void End(size_t rivals);
  void Compare(const std::vector<Pid>& processes, double rate);

  const FunctionKey root_;
  const uint32_t slot_;
  Probes& probes_;
  Roster& roster_;
  Accounts& accounts_;
  SliceCounter& counter_;

  std::optional<Watching> watching_;
  CpuPace cpu_pace_;
  Timestamp next_turn_;
  Timestamp last_reading_;
  Timestamp last_call_;
  uint64_t samples_at_last_call_ = 0;
  double part_of_reference_ = 0;  // Of the loop's time, when it was chosen.
  uint64_t turns_ = 0;
  Duration paid_{};
  Duration others_cost_{};
  Timestamp others_cost_at_;
  bool is_brief_ = false;
};

}  // namespace bg
