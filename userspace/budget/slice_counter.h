// Runs counting slices as the budget pays for them, and hands the counts to their estimators.
#pragma once

#include "userspace/budget/slice_queue.h"

namespace bg {

class SliceCounter {
 public:
  // A slice that is expected to be this short is heavy while it lasts, and runs alone.
  static constexpr Duration kBriefSlice = std::chrono::milliseconds(5);

  struct Result {
    CountingSlice slice;
    SliceCounts counts;
    std::vector<FunctionKey> failed;
    Duration link_cost{};
  };

  // `job` says which functions are its own.
  SliceCounter(Job job, uint32_t slot, Probes& probes, Roster& roster, Accounts& accounts)
      : job_(job),
        slot_(slot),
        probes_(probes),
        roster_(roster),
        accounts_(accounts),
        queue_(job, roster, accounts) {}

  // Ends the open slice if it is over.
  void Tend();
  // Opens one if that is due.
  void OpenIfDue();
  Timestamp next_time() const { return open_ ? deadline_ : next_turn_; }
  void Hurry() { next_turn_ = paid_until_ = {}, queue_.clear(); }
  void WaitUntil(Timestamp time) { next_turn_ = time; }
  void Close();
  void ForgetQueue() { queue_.clear(); }

  bool is_open() const { return open_.has_value(); }
  bool is_brief() const { return open_ && is_brief_; }

  // These run a slice to its end, within a few milliseconds. The first is for any functions.
  std::optional<Result> CountNow(std::span<const FunctionKey> functions, std::vector<Pid> processes,
                                 Duration length, int times_usual_hits = 1);
  // The second is beside a loop's reference, and has probes that cost a few times as much as its.
  std::optional<Result> CountFewNow(const Loop& loop, std::vector<Pid> processes, Duration length);

 private:
  bool Open(CountingSlice slice, const Loop* loop, Duration expected, Duration patience);
  Result Finish();
  std::optional<Result> RunToEnd();
  void Credit(const Result& result);

  const Job job_;
  const uint32_t slot_;
  Probes& probes_;
  Roster& roster_;
  Accounts& accounts_;

  SliceQueue queue_;
  std::optional<Result> open_;
  std::shared_ptr<const WorkClock> clock_;  // That of the open slice's reference.
  double expected_cycles_ = 0;
  bool is_brief_ = false;
  bool was_brief_ = false;  // The last one that had a reference.
  // Comparisons push its turn back, and must not keep it from ever coming.
  bool may_compare_ = true;
  Timestamp opened_at_;
  Timestamp deadline_;
  Timestamp paid_until_;  // A slice that is run before this, out of turn, pushes it further.
  Timestamp next_turn_;
  Duration paid_{};         // Of the slot's cost.
  Duration usual_waste_{};  // On hits while probes go in and out.
};

}  // namespace bg
