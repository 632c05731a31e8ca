// Gives muted functions their turns in timing slices. One function at a time has all its probes, in
// one process, so its calls are timed with no probes inside them.
#pragma once

#include "userspace/budget/accounts.h"

namespace bg {

class SliceTimer {
 public:
  SliceTimer(Probes& probes, Roster& roster, Accounts& accounts)
      : probes_(probes), roster_(roster), accounts_(accounts) {}

  // Ends the open slice if it is over.
  void Tend();
  void OpenIfDue();
  void Close();
  void WaitUntil(Timestamp time) { next_turn_ = time; }

  Timestamp next_time() const { return is_open() ? deadline_ : next_turn_; }
  bool is_brief() const { return is_open() && pauses_samples_; }
  bool is_open() const { return !functions_.empty(); }

 private:
  FunctionKey MostOverdue(Timestamp now) const;

  Probes& probes_;
  Roster& roster_;
  Accounts& accounts_;
  std::vector<FunctionKey> functions_;
  Timestamp opened_at_;
  Timestamp deadline_;
  Timestamp next_turn_;
  Duration link_cost_{};
  Duration enough_at_{};
  Duration paid_{};
  bool pauses_samples_ = false;
};

}  // namespace bg
