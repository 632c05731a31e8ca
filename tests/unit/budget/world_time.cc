// The parts of World that let time pass. Between two events all rates are constant.
#include <algorithm>

#include "tests/unit/budget/world.h"

namespace bg {
namespace {

using namespace std::chrono_literals;

// From the alarm, or the end of a wait, until the policy's thread runs.
constexpr Duration kWakingTime = 60us;
// Until the reading thread has unwound a stack.
constexpr Duration kStackDelay = 10ms;
constexpr Duration kCallSampleCost = 4 * World::kSnapshot;
constexpr Pid kFirstChild = 1'000'000;

}  // namespace

void World::WaitUntil(Timestamp time) {
  const bool sleeps = now_ < time && !has_alarm_;
  while (now_ < time && !has_alarm_) AdvanceTowards(time);
  Pass(sleeps ? kWakingTime : 1us);
  has_alarm_ = false;
}

void World::Pass(Duration length) {
  for (const Timestamp end = now_ + length; now_ < end;) AdvanceTowards(end);
}

void World::Solve() {
  armed_.call_cost = pinned_.call_cost =
      kSitesOfFunction * kRecordedHit + (is_partial_ ? kSnapshot : Duration());
  std::vector<ProbeGroup*> groups = {&armed_, &pinned_};
  for (Slot& slot : slots_) {
    if (slot.probes) groups.push_back(&*slot.probes);
  }
  if (timing_) groups.push_back(&*timing_);
  for (Passing& each : passing_) groups.push_back(&each.probes);
  const bool samples = sample_period_ > Duration() && pauses_ == 0;
  traffic_.Solve(groups, samples ? ToSeconds(kSampleCost) / ToSeconds(sample_period_) : 0);
  is_solved_ = true;
}

Timestamp World::NextEvent(Timestamp latest) const {
  latest = std::min(latest, next_tick_);
  if (!changes_.empty()) latest = std::min(latest, changes_.begin()->first);
  for (const Passing& each : passing_) latest = std::min(latest, each.until);
  double seconds = 1;
  if (armed_bill_ < alarm_at_ && armed_.load > 0)
    seconds = std::min(seconds, (alarm_at_ - armed_bill_) / armed_.load);
  if (timing_ && timing_bill_ < timing_alarm_at_ && timing_->load > 0)
    seconds = std::min(seconds, (timing_alarm_at_ - timing_bill_) / timing_->load);
  for (const Slot& slot : slots_) {
    if (slot.probes && slot.slice->is_open())
      seconds = std::min(seconds, slot.slice->TimeToEvent(*slot.probes, now_));
  }
  return std::max(std::min(latest, now_ + FromSeconds(seconds) + 1ns), now_);
}

void World::RunProbes(Timestamp to) {
  const double seconds = ToSeconds(to - now_);
  // Returns whether the bill has just reached `alarm_at`.
  const auto pay = [&](const ProbeGroup& probes, double* bill, double alarm_at = 0) {
    const double cost = probes.load * seconds;
    totals_.hit_seconds += cost * Traffic::kTrueCostFactor;
    return bill != nullptr && std::exchange(*bill, *bill + cost) < alarm_at && *bill >= alarm_at;
  };
  has_alarm_ |= pay(armed_, &armed_bill_, alarm_at_);
  if (timing_) has_alarm_ |= pay(*timing_, &timing_bill_, timing_alarm_at_);
  for (const Passing& each : passing_) pay(each.probes, each.bill);
  for (Slot& slot : slots_) {
    if (!slot.probes) continue;
    pay(*slot.probes, &slot.bill);
    if (!slot.slice->is_open()) continue;
    for (const FunctionKey key : slot.slice->Advance(*slot.probes, now_, to)) {
      slot.bill += ToSeconds(kCallSampleCost);
      totals_.hit_seconds += ToSeconds(kCallSampleCost);
      const std::vector<Pid>& pids = slot.probes->processes;
      stacks_.push_back({to, pids[random_() % pids.size()], traffic_.StackOf(key)});
    }
    has_alarm_ |= !slot.slice->is_open();
  }
}

Pid World::DrawProcess(size_t loop) {
  const auto drawn = static_cast<Pid>(random_() % kFirstChild);
  return target_.loops[loop].children > 0 ? kFirstChild + drawn : 1 + drawn % target_.processes;
}

void World::TakeSamples(double seconds) {
  if (sample_period_ == Duration()) return;
  if (pauses_ > 0) {
    paused_seconds_ += traffic_.BusyCpus() * seconds;
    return;
  }
  const double period = ToSeconds(sample_period_);
  for (size_t loop = 0; loop < target_.loops.size(); ++loop) {
    double& unsampled = unsampled_seconds_[loop];
    unsampled += traffic_.flow(loop).rate * traffic_.flow(loop).work * seconds;
    for (; unsampled >= period; unsampled -= period) {
      const double made_up = paused_seconds_ / 32;
      paused_seconds_ -= made_up;
      ++totals_.samples;
      totals_.sample_seconds += ToSeconds(kSampleCost);
      stacks_.push_back({now_, DrawProcess(loop), traffic_.StackOf(traffic_.DrawRunning(loop)),
                         FromSeconds(period + made_up)});
    }
  }
}

void World::AdvanceTowards(Timestamp time) {
  if (!is_solved_) Solve();
  const Timestamp to = NextEvent(time);
  const double seconds = ToSeconds(to - now_);
  for (FunctionKey key = 0; key < records_.size(); ++key) {
    Record& record = records_[key];
    const double calls = traffic_.RateOf(key) * seconds;
    record.true_calls += calls;
    if (record.state == Record::State::kArmed) record.armed_calls += calls;
  }
  bool is_delayed = false;
  for (size_t loop = 0; loop < target_.loops.size(); ++loop) {
    const Traffic::Flow& flow = traffic_.flow(loop);
    totals_.requests += flow.rate * seconds;
    totals_.unprobed_requests += flow.unprobed_rate * seconds;
    is_delayed |= flow.rate > 0 && flow.most_added > ToSeconds(kLongDelay);
  }
  if (is_delayed) totals_.delayed_seconds += seconds;
  RunProbes(to);
  now_ = to;
  TakeSamples(seconds);

  if (passing_.remove_if([&](const Passing& each) { return each.until <= now_; }) > 0)
    is_solved_ = false;
  while (!changes_.empty() && changes_.begin()->first <= now_) {
    changes_.extract(changes_.begin()).mapped()(target_);
    traffic_.NoteChangeOfTarget();
    is_solved_ = false;
  }
  if (now_ < next_tick_) return;
  next_tick_ += Traffic::kTick;
  traffic_.DrawNoise();
  is_solved_ = false;
}

std::vector<World::SeenStack> World::TakeStacks() {
  std::vector<SeenStack> taken;
  for (; !stacks_.empty() && stacks_.front().time + kStackDelay <= now_; stacks_.pop_front())
    taken.push_back(std::move(stacks_.front()));
  return taken;
}

}  // namespace bg
