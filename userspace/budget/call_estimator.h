// The calls that one function had while it was muted, from its turns in slices.
//
// A turn gives a ratio: the function's calls for each unit of a clock's work. The ratio stands for
// the work around its turn, halfway to the turns on either side, so a load that changes its mix is
// followed. How much successive ratios differ gives the interval.
#pragma once

#include <memory>

#include "userspace/budget/calls_from_samples.h"

namespace bg {

struct CallInterval {
  double calls = 0;
  double low = 0;
  double high = 0;
};

class CallEstimator {
 public:
  struct Turn {
    std::shared_ptr<const WorkClock> clock;
    Timestamp time;
    double calls = 0;
    double work = 0;  // That the clock did in the same processes meanwhile.
    // The factor by which the ratio may be off, beyond chance.
    double doubt = 1;
    // It had far less work than was meant, so its ratio is joined to that of the next turn.
    bool is_scant = false;
  };

  // The function is muted from `time` on. `hot_rate` is that at which it was called just before.
  void Begin(Timestamp time, double hot_rate = 0);
  void Add(Turn turn);
  // Calls that were really seen, which the estimate is never below.
  void AddCounted(double calls) { counted_ += calls; }
  // A sample has found it on a stack.
  void AddSighting(Timestamp time, double cpu_seconds);
  // It is armed from `time` on.
  void End(Timestamp time);
  // It has had `calls` in the `length` since End. That may tell more of the time before than the
  // turns did.
  void AddAftermath(double calls, Duration length);

  bool GoesBy(const WorkClock& clock) const { return chain_.clock.get() == &clock; }
  // When it began to run, if samples did not find it for so many of their usual gaps after `since`.
  std::optional<Timestamp> LateStart(Timestamp since, int gaps) const;
  uint32_t sightings() const { return sightings_; }
  // All that it knows comes from turns that had no reference and were cut short.
  bool is_first_guess() const {
    return closed_.high == 0 && chain_.clock && chain_.clock->follows_time() &&
           chain_.doubt > 4 * chain_.calls_seen;
  }
  bool has_turns() const { return has_turns_; }
  Timestamp since() const { return muted_at_; }
  // How much successive ratios differ, against their mean. It is 1 at most, and until that is
  // known.
  double unevenness() const;
  bool is_steady() const;  // As far as is known.
  // Several turns have given nearly the same ratio.
  bool has_fixed_ratio() const;
  // Its calls of late for each unit of that clock's work, once enough of them have been seen.
  std::optional<double> RatioTo(const WorkClock& clock) const;
  // The factor by which that may be off.
  double DoubtOfRatio() const;
  CallInterval At(Timestamp time) const;

 private:
  // Turns that went by one clock.
  struct Chain {
    std::shared_ptr<const WorkClock> clock;
    Timestamp first_turn;
    Timestamp last_turn;
    uint32_t turns = 0;
    double first_ratio = 0;  // The mean of the first few.
    double last_ratio = 0;
    double calls_seen = 0;
    double work_seen = 0;
    double recent_calls = 0;
    double recent_work = 0;
    double doubt = 0;  // Summed over the turns, each weighted by its calls.
    // These are from the first turn to the last.
    WorkClock::Reading first_reading;
    WorkClock::Reading last_reading;
    double calls = 0;
    double variance = 0;
    double mean_square_step = 0;
    // Up to an earlier turn: what the turns gave, and what that came to along with the samples.
    UncertainCalls settled_by_turns;
    UncertainCalls settled;
    Timestamp settled_at;
  };

  UncertainCalls ByTurns(Timestamp time) const;
  UncertainCalls WithSamples(UncertainCalls by_turns, Timestamp time) const;
  CallInterval OfChain(Timestamp time) const;
  Timestamp StartOfChain() const;
  void CloseChain(Timestamp time);

  CallInterval closed_;
  CallInterval last_muted_;  // The part of `closed_` from the latest time that it was muted.
  Chain chain_;
  std::optional<Turn> scant_turn_;
  CallsFromSamples from_samples_;
  Timestamp muted_at_;
  Timestamp armed_at_;
  Timestamp covered_until_;  // By `closed_`.
  double hot_rate_ = 0;
  double counted_ = 0;
  Timestamp first_sighting_;
  Timestamp last_sighting_;
  Timestamp first_off_clock_;
  uint32_t sightings_ = 0;
  uint32_t sightings_off_clock_ = 0;  // After the chain's clock had ended.
  bool has_turns_ = false;
};

}  // namespace bg
