// How the budget is divided. Every share is one of a CPU's time.
//
// Samples and armed functions are paid first. What is left goes to four kinds of slices and to
// arming, each of which waits after a turn for as long as that turn's cost takes to earn.
#pragma once

#include <array>
#include <random>

#include "userspace/budget/roster.h"

namespace bg {

enum class Job : uint8_t { kPacing, kCounting, kScouting, kTiming, kArming };
inline constexpr size_t kJobs = 5;

class Accounts {
 public:
  Accounts(double percent, Duration sample_cost, Timestamp now);

  // What armed functions may cost in one burst, and for long. Once a function is muted, nothing is
  // gained by slowing the others' requests much.
  Duration Burst(bool is_partial) const;
  double ArmedShare(bool is_partial, Timestamp now) const;
  // What it may cost to arm a target whole, and to keep it so as processes come.
  Duration ArmingBurst() const;
  double ArmingShare() const { return share_ / 2; }
  Duration SamplePeriod(Timestamp now) const;

  void AddCpuTime(Timestamp time, Duration cpu_time) {
    cpu_seconds_.Add(time, ToSeconds(cpu_time));
  }
  // How many CPUs the targets keep busy.
  double BusyCpus(Timestamp now) const { return RateOf(cpu_seconds_, now); }
  double BusyCpus(const Loop& loop, Timestamp now) const { return RateOf(loop.cpu_seconds, now); }
  // For a cost that comes by itself, and leaves less for the jobs.
  void AddFixedCost(Timestamp now, Duration cost) { fixed_seconds_.Add(now, ToSeconds(cost)); }

  // A job with nothing to do has the weight 0, and leaves its share to the others.
  void SetWeight(Job job, double weight) { weights_[static_cast<size_t>(job)] = weight; }
  double ShareOf(Job job, Timestamp now) const;
  // The time that a turn takes to earn. `hits` are paid by the target's threads, and `links` by
  // ours.
  Duration Wait(Job job, Duration hits, Duration links, Timestamp now);

  // Of putting probes in and taking them out. The kernel visits every process that maps the file.
  Duration LinkCost(size_t sites, size_t processes, size_t mappers) const;
  void NoteLinkCost(Duration predicted, Duration measured);

  std::mt19937& random() { return random_; }

 private:
  double RateOf(const FadingSum& sum, Timestamp now) const;
  double PartOf(Job job) const;
  double JobsShare(Timestamp now) const;

  const double percent_;
  const double share_;
  const Duration sample_cost_;
  const Timestamp start_;
  FadingSum cpu_seconds_;
  FadingSum fixed_seconds_;
  std::array<double, kJobs> weights_{};
  double link_factor_ = 1;
  std::mt19937 random_;
};

}  // namespace bg
