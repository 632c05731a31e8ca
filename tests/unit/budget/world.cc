#include "tests/unit/budget/world.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace bg {
namespace {

using namespace std::chrono_literals;
using RecordState = World::Record::State;

// These are dearer than the policy expects, so that it has something to learn.
constexpr Duration kTimeOfLink = 50us;
constexpr Duration kTimeOfBreakpoint = 4us;
constexpr Duration kTimeOfMapper = 400ns;
// The limits of capture.
constexpr size_t kSitesOfLink = 256;
constexpr size_t kMostRelinked = 1024;
constexpr size_t kMostLinks = 640;

}  // namespace

// The policy seeds its own draws from the time at which it starts.
World::World(Target target, uint32_t seed)
    : target_(std::move(target)),
      random_(seed),
      traffic_(target_, random_),
      now_(1000s + seed * 1001ns),
      next_tick_(now_ + Traffic::kTick),
      records_(target_.functions.size()),
      unsampled_seconds_(target_.loops.size()) {}

void World::ChangeAt(Timestamp time, std::function<void(Target&)> change) {
  changes_.emplace(time, std::move(change));
}

void World::SetState(FunctionKey key, RecordState state) {
  Record& record = records_[key];
  std::vector<FunctionKey>& group = (target_.functions[key].is_pinned ? pinned_ : armed_).functions;
  std::erase(group, key);
  if (state == RecordState::kArmed) group.push_back(key);
  record.state = state;
  record.armed_calls_at_mark = record.armed_calls;
  is_solved_ = false;
}

void World::ForgetCalls() {
  for (Record& record : records_) {
    record.true_calls = record.armed_calls;
    record.is_exact = record.state == RecordState::kArmed;
  }
}

void World::ExpectPlanned(FunctionKey key) const {
  const RecordState state = records_.at(key).state;
  EXPECT_TRUE(state == RecordState::kMuted || state == RecordState::kArmed)
      << target_.functions[key].name << " has no plan";
}

Duration World::LinkTime(size_t sites, size_t processes) const {
  const Duration site = kTimeOfBreakpoint + kTimeOfMapper * target_.processes;
  return (kTimeOfLink + site * static_cast<int>(sites)) * static_cast<int>(processes);
}

// On average a probe is there for half of the time that its links take.
Duration World::Link(const ProbeGroup& probes, size_t sites, double* bill) {
  const Duration time =
      LinkTime(sites, probes.processes.empty() ? target_.processes : probes.processes.size());
  totals_.link_seconds += ToSeconds(time);
  Pass(time / 2);
  passing_.push_back({probes, now_ + time / 2, bill});
  is_solved_ = false;
  Pass(time / 2);
  return 2 * time;
}

void World::Unlink(ProbeGroup probes, size_t sites, double* bill) {
  const Duration time =
      LinkTime(sites, probes.processes.empty() ? target_.processes : probes.processes.size());
  totals_.link_seconds += ToSeconds(time);
  passing_.push_back({std::move(probes), now_ + kTimeOfLink + time / 2, bill});
  is_solved_ = false;
}

Duration World::AdoptChild() {
  const Duration cost = 2 * LinkTime(kSitesOfFunction * armed_.functions.size(), 1);
  totals_.link_seconds += ToSeconds(cost);
  return cost;
}

Probes::Outcome World::Try(std::span<const FunctionKey> functions) {
  Outcome outcome;
  for (const FunctionKey key : functions) {
    ExpectPlanned(key);
    if (target_.links_fail) {
      outcome.failed.push_back(key);
    } else if (target_.functions[key].is_refused) {
      outcome.refused.push_back(key);
      ++records_[key].refusals;
    }
  }
  if (outcome.failed.empty() && outcome.refused.empty()) return outcome;
  ++totals_.failed_links;
  totals_.link_seconds += ToSeconds(kTimeOfLink);
  outcome.cost = 2 * kTimeOfLink;
  Pass(kTimeOfLink);
  return outcome;
}

Probes::Outcome World::Arm(std::span<const FunctionKey> functions, bool /*from_start*/) {
  Outcome outcome = Try(functions);
  if (!outcome.failed.empty()) return outcome;
  ProbeGroup probes{.call_cost = kSitesOfFunction * kCountedHit};
  for (const FunctionKey key : functions) {
    EXPECT_EQ(records_[key].state, RecordState::kMuted) << target_.functions[key].name;
    if (!target_.functions[key].is_refused) probes.functions.push_back(key);
  }
  EXPECT_FALSE(timing_.has_value());
  outcome.cost += Link(probes, kSitesOfFunction * probes.functions.size(), nullptr);
  for (const FunctionKey key : probes.functions) {
    SetState(key, RecordState::kArmed);
    ++records_[key].armings;
  }
  return outcome;
}

// The functions that stay get new links, and only then do the old ones go.
Probes::Outcome World::Mute(std::span<const FunctionKey> functions) {
  for (const FunctionKey key : functions) {
    EXPECT_EQ(records_[key].state, RecordState::kArmed) << target_.functions[key].name;
    EXPECT_FALSE(target_.functions[key].is_pinned);
    SetState(key, RecordState::kMuted);
    records_[key].is_exact = false;
  }
  is_partial_ = true;
  const size_t staying = std::min(kSitesOfFunction * armed_.functions.size(), kSitesOfLink);
  Outcome outcome;
  Duration relinking{};
  if (staying * target_.processes > kMostRelinked) {
    outcome.failed = armed_.functions;
  } else if (staying > 0) {
    relinking = LinkTime(staying, target_.processes);
  }
  const ProbeGroup going{.functions = {functions.begin(), functions.end()},
                         .call_cost = kSitesOfFunction * kCountedHit};
  passing_.push_back({going, now_ + relinking});
  Pass(relinking);
  totals_.link_seconds += 2 * ToSeconds(relinking);
  Unlink(going, kSitesOfFunction * functions.size(), nullptr);
  outcome.cost = 2 * relinking;
  return outcome;
}

size_t World::SpareLinks() {
  const size_t shards =
      (kSitesOfFunction * armed_.functions.size() + kSitesOfLink - 1) / kSitesOfLink;
  return kMostLinks - std::min(kMostLinks, shards * target_.processes);
}

std::vector<Heat> World::HeatSinceMark() {
  std::vector<Heat> heat;
  for (FunctionKey key = 0; key < records_.size(); ++key) {
    const Record& record = records_[key];
    const auto hits = static_cast<uint32_t>(std::floor(record.armed_calls) -
                                            std::floor(record.armed_calls_at_mark));
    const Duration cost = target_.functions[key].is_pinned ? Duration() : kRecordedHit;
    if (hits > 0) heat.push_back({key, hits, hits * kSitesOfFunction * cost});
  }
  return heat;
}

void World::Mark() {
  for (Record& record : records_) record.armed_calls_at_mark = record.armed_calls;
}

uint32_t World::CallsOf(FunctionKey function) {
  ExpectPlanned(function);
  return static_cast<uint64_t>(records_[function].armed_calls);
}

// One function that cannot be linked fails the link of all.
Probes::Outcome World::OpenSlice(uint32_t slot, const CountingSlice& slice) {
  Slot& own = slots_.at(slot);
  EXPECT_FALSE(own.slice.has_value()) << "slot " << slot << " is in use";
  EXPECT_LE(slice.functions.size(), CountingSlice::kMostFunctions);
  BG_CHECK(!slice.functions.empty() && !slice.processes.empty());
  ProbeGroup probes{.processes = slice.processes, .call_cost = kCountedHit};
  for (const CountingSlice::Counted& counted : slice.functions) {
    probes.functions.push_back(counted.function);
    ++records_.at(counted.function).slices;
  }
  for (Passing& each : passing_) {
    if (each.bill == &own.bill) each.bill = nullptr;
  }
  Outcome outcome = Try(probes.functions);
  if (!outcome.refused.empty()) outcome.failed = probes.functions;
  if (outcome.failed.empty()) {
    outcome.cost = Link(probes, probes.functions.size(), &own.bill);
    own.probes = std::move(probes);
    is_solved_ = false;
  }
  own.slice.emplace(slice, target_, now_, random_);
  if (!own.probes) own.slice->Cut();
  return outcome;
}

void World::CloseSlice(uint32_t slot) {
  Slot& own = slots_.at(slot);
  EXPECT_TRUE(own.slice.has_value()) << "slot " << slot << " is not open";
  if (own.probes) Unlink(*own.probes, own.probes->functions.size(), &own.bill);
  own.probes.reset();
  own.slice.reset();
}

Probes::Outcome World::OpenTiming(std::span<const FunctionKey> functions, Pid pid,
                                  Duration enough) {
  EXPECT_FALSE(timing_.has_value());
  ProbeGroup probes{{functions.begin(), functions.end()}, {pid}, kSitesOfFunction * kCountedHit};
  for (const FunctionKey key : functions) {
    EXPECT_EQ(records_.at(key).state, RecordState::kMuted) << target_.functions[key].name;
    ++records_[key].slices;
    ++records_[key].timings;
  }
  const Outcome tried = Try(functions);
  if (!tried.failed.empty() || !tried.refused.empty()) return {tried.cost, probes.functions};
  const Duration cost = Link(probes, kSitesOfFunction * functions.size(), nullptr);
  probes.call_cost = kSitesOfFunction * kRecordedHit + kSnapshot;
  timing_ = std::move(probes);
  timing_alarm_at_ = timing_bill_ + ToSeconds(enough);
  is_solved_ = false;
  return {cost};
}

void World::CloseTiming() {
  if (!timing_) return;
  timing_->call_cost = kSitesOfFunction * kCountedHit;
  Unlink(*timing_, kSitesOfFunction * timing_->functions.size(), nullptr);
  timing_.reset();
}

void World::SetSamplePeriod(Duration period) {
  if (std::exchange(sample_period_, period) != period) is_solved_ = false;
}

void World::PauseSamples(bool pause) {
  pauses_ += pause ? 1 : -1;
  EXPECT_GE(pauses_, 0);
  is_solved_ = false;
}

void World::Plan(std::span<const FunctionKey> functions) {
  for (const FunctionKey key : functions) {
    EXPECT_EQ(records_.at(key).state, RecordState::kUnplanned) << target_.functions[key].name;
    plan_requests_.push_back(key);
  }
}

void World::Report(std::span<const CallIncrement> estimates) {
  for (const CallIncrement& each : estimates) {
    ExpectPlanned(each.function);
    EXPECT_TRUE(std::isfinite(each.calls + each.low + each.high) && each.since <= now_);
    Record& record = records_[each.function];
    record.has_estimate = true;
    record.estimate.calls += each.calls;
    record.estimate.low += each.low;
    record.estimate.high += each.high;
  }
}

void World::SetPartial(bool is_partial) {
  is_partial_ = is_partial;
  is_solved_ = false;
}

bool World::IsSliced(FileKey file) const {
  const auto has_file = [&](const std::optional<ProbeGroup>& probes) {
    return probes && std::ranges::any_of(probes->functions, [&](FunctionKey key) {
             return target_.functions[key].file == file;
           });
  };
  return has_file(timing_) || std::ranges::any_of(slots_, has_file, &Slot::probes);
}

bool World::is_at_rest() const {
  return !timing_ && pauses_ == 0 && sample_period_ == Duration() &&
         std::ranges::none_of(slots_, [](const Slot& slot) { return slot.slice.has_value(); });
}

}  // namespace bg
