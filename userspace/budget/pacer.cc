#include "userspace/budget/pacer.h"

#include <algorithm>

namespace bg {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kSamplesToChooseBy = 60;
constexpr Duration kLongestWaitForSamples = 400ms;
constexpr Duration kChoosingPeriod = 50ms;
constexpr size_t kMostCandidates = 10;
// A reference must be called often enough for a slice to hold a cycle.
constexpr double kLeastRate = 15;
// A candidate has at least this part of the time of the called function that has most.
constexpr double kLeastPartOfTime = 0.3;
// In calls that are shorter than this many hits, the probe hides what it is to measure.
constexpr double kShortestCall = 0.7;
constexpr Duration kReadingPeriod = 50ms;
constexpr Duration kEnoughPacingHits = 300us;
constexpr Duration kMostSpentOnPacingLinks = 10ms;
// A probe that takes less of the time needs no correction to speak of.
constexpr double kLightLoad = 0.025;

}  // namespace

double Pacer::weight() const {
  const Loop& own = loop();
  if (!own.has_clock() || (watching_ && watching_->ends_at == Timestamp::max())) return 0;
  return 0.45 * std::clamp(own.clock->unevenness() / 0.15, 0.3, 1.0);
}

// Empty until all that could be candidates have had a turn.
std::vector<FunctionKey> Pacer::Candidates(Timestamp now) {
  std::vector<std::pair<double, FunctionKey>> ranked;
  for (FunctionKey key = 0; key < roster_.size(); ++key) {
    const WatchedFunction& function = roster_[key];
    if (function.loop != root_ || function.activity < Activity::kOnStack) continue;
    ranked.emplace_back(function.cpu_seconds.At(now), key);
  }
  std::ranges::sort(ranked, std::greater());
  std::vector<FunctionKey> candidates;
  double least = 0;
  for (const auto& [seconds, key] : ranked) {
    const WatchedFunction& function = roster_[key];
    if (seconds < least || seconds == 0 || candidates.size() == kMostCandidates) break;
    if (function.watch == Watch::kUnplanned || function.watch == Watch::kBeingPlanned) return {};
    if (!function.is_countable() || function.facts.entry_sites > 8) continue;
    if (function.watch == Watch::kMuted && function.turns == 0) return {};
    if (function.rate() < kLeastRate || std::ranges::count(loop().poor_references, key) > 0)
      continue;
    if (candidates.empty()) least = seconds * kLeastPartOfTime;
    candidates.push_back(key);
  }
  return candidates;
}

// Where all the main functions are tiny, a rarer one whose probe slows nothing does better.
FunctionKey Pacer::LightestSteady(double fastest) {
  FunctionKey best = kNoFunction;
  for (FunctionKey key = 0; key < roster_.size(); ++key) {
    const WatchedFunction& function = roster_[key];
    if (function.loop != root_ || !function.is_countable() || function.turns == 0 ||
        function.recent_calls < 10 || function.rate() < fastest / 1000 ||
        function.rate() * ToSeconds(function.facts.entry_cost) > 2 * kLightLoad ||
        std::ranges::count(loop().poor_references, key) > 0) {
      continue;
    }
    if (best == kNoFunction || function.rate() > roster_[best].rate()) best = key;
  }
  return best;
}

// The most frequent candidate is the finest unit of work. An outer one may handle a batch, which
// grows when probes slow the target.
FunctionKey Pacer::ChooseReference(Timestamp now) {
  const Loop& own = loop();
  const bool may_be_root =
      std::ranges::count(own.poor_references, root_) == 0 && roster_[root_].is_countable();
  if (roster_[root_].watch == Watch::kPinned && roster_[root_].rate() >= kLeastRate && may_be_root)
    return root_;
  if (own.samples < kSamplesToChooseBy && now - own.first_seen < kLongestWaitForSamples)
    return kNoFunction;
  const std::vector<FunctionKey> candidates = Candidates(now);
  if (candidates.empty()) return kNoFunction;
  const FunctionKey outermost = candidates[0];
  const size_t mappers = roster_.ProcessesOf(outermost).size();
  const auto result = counter_.CountNow(
      candidates, roster_.DrawProcesses(outermost, &own, 2, accounts_.random()), 20ms);
  if (!result) return kNoFunction;

  const SliceCounts& counts = result->counts;
  const double length = ToSeconds(counts.until - counts.since);
  const double busy = accounts_.BusyCpus(own, now);
  const double own_length =
      std::max(length - ToSeconds(counts.cost) / std::max(busy, 1.0), length / 20);
  const double watched =
      static_cast<double>(result->slice.processes.size()) / static_cast<double>(mappers);
  const double cpu_seconds = own_length * watched * busy;
  FunctionKey best = kNoFunction;
  double most_calls = 0;
  for (size_t index = 0; index < candidates.size(); ++index) {
    const WatchedFunction& function = roster_[candidates[index]];
    const double calls = counts.calls[index];
    const double part = function.cpu_seconds.At(now) / std::max(own.cpu_seconds.At(now), 1e-9);
    const bool is_tiny =
        cpu_seconds * part < calls * kShortestCall * ToSeconds(function.facts.entry_cost);
    if (!is_tiny && (best == kNoFunction || calls > 1.3 * most_calls + 2)) {
      best = candidates[index];
      most_calls = calls;
    }
  }
  if (best == kNoFunction) best = LightestSteady(counts.calls[0] / (own_length * watched));
  // A tiny one is the last resort, once the others have had time to show themselves.
  return best == kNoFunction && now - own.first_seen > 2 * kLongestWaitForSamples ? outermost
                                                                                  : best;
}

// The part of a busy thread's time that the probe takes, at this rate in so many of the processes.
double Pacer::LoadOf(double rate, size_t processes, Timestamp now) const {
  const FunctionKey reference = loop().reference;
  const auto mappers =
      static_cast<double>(std::max<size_t>(roster_.ProcessesOf(reference).size(), 1));
  const double busy = accounts_.BusyCpus(loop(), now) * static_cast<double>(processes) / mappers;
  return std::min(rate * ToSeconds(roster_[reference].facts.entry_cost) / std::max(busy, 1.0), 1.0);
}

void Pacer::Begin(size_t rivals) {
  const Timestamp now = probes_.Now();
  const Loop& own = loop();
  const WatchedFunction& reference = roster_[own.reference];
  is_brief_ = false;
  if (reference.is_armed()) {
    watching_ = {.opened_at = now,
                 .ends_at = Timestamp::max(),
                 .read_at = now,
                 .calls_read = probes_.CallsOf(own.reference)};
    return;
  }
  const size_t mappers = roster_.ProcessesOf(own.reference).size();
  const double rate = own.has_clock() ? own.clock->rate() : reference.rate();
  const double cost_a_second = std::max(rate * ToSeconds(reference.facts.entry_cost), 1e-6);
  const Duration one_link = accounts_.LinkCost(reference.facts.entry_sites, 1, mappers);
  size_t count = std::clamp<size_t>(kMostSpentOnPacingLinks / one_link, 1,
                                    std::min(mappers, probes_.SpareLinks() + 1));
  const double share = accounts_.ShareOf(Job::kPacing, now) / static_cast<double>(rivals);
  const bool can_stay =
      own.has_clock() && cost_a_second < std::max(2 * share, accounts_.ArmedShare(true, now));
  // Processes that are hard at work would pay for their probes while the others got theirs.
  if (cost_a_second > kLightLoad * static_cast<double>(mappers)) count = std::min<size_t>(count, 2);
  const double watched = static_cast<double>(count) / static_cast<double>(mappers);
  const Duration enough = std::max(
      kEnoughPacingHits, own.has_clock() ? 3 * one_link * static_cast<int>(count) : Duration());
  const Duration length =
      std::clamp<Duration>(FromSeconds(ToSeconds(enough) / (cost_a_second * watched)), 300us,
                           own.has_clock() ? 500ms : 30ms);

  const CountingSlice slice{
      .functions = {{own.reference, static_cast<uint32_t>(std::max(rate * watched / 20, 16.0)),
                     reference.call_samples == 0}},
      .processes = roster_.DrawProcesses(own.reference, nullptr, count, accounts_.random()),
      .may_last = can_stay || count > 2};
  is_brief_ = !can_stay && length < SliceCounter::kBriefSlice;
  if (is_brief_) probes_.PauseSamples(true);
  const Probes::Outcome outcome = probes_.OpenSlice(slot_, slice);
  const SliceCounts counts = probes_.ReadSlice(slot_);
  watching_ = {.processes = slice.processes,
               .opened_at = now,
               .ends_at = can_stay && count == mappers ? Timestamp::max() : counts.until + length,
               .read_at = counts.until,
               .calls_read = counts.calls[0],
               .link_cost = outcome.cost};
  if (outcome.failed.empty()) return;
  loop().poor_references.push_back(own.reference);
  Retire();
}

double Pacer::Read() {
  Loop& own = loop();
  WatchedFunction& reference = roster_[own.reference];
  const bool is_armed = watching_->processes.empty();
  const SliceCounts counts =
      is_armed ? SliceCounts{.until = probes_.Now(), .calls = {probes_.CallsOf(own.reference)}}
               : probes_.ReadSlice(slot_);
  const Timestamp since = std::exchange(watching_->read_at, counts.until);
  const double calls = counts.calls[0] - std::exchange(watching_->calls_read, counts.calls[0]);
  const double seconds = ToSeconds(counts.until - since);
  if (seconds <= 0) return 0;
  const size_t mappers = std::max<size_t>(roster_.ProcessesOf(own.reference).size(), 1);
  const size_t processes = is_armed ? mappers : std::min(watching_->processes.size(), mappers);
  const double watched = own.ReachablePart(counts.until) * static_cast<double>(processes) /
                         static_cast<double>(mappers);

  Duration others = probes_.TimingCost();
  for (uint32_t slot = 0; slot < Probes::kSlots; ++slot)
    others += slot != slot_ ? probes_.CostOfSlot(slot) : Duration();
  const double others_share =
      ToSeconds(others - std::exchange(others_cost_, others)) /
      ToSeconds(counts.until - std::exchange(others_cost_at_, counts.until));
  const double other_load =
      is_brief_ ? others_share / std::max(accounts_.BusyCpus(counts.until), 1.0) : 0;
  own.clock->Add({since, counts.until, calls / watched, watched,
                  is_armed ? 0 : LoadOf(calls / seconds, processes, counts.until), other_load});
  last_reading_ = counts.until;
  if (calls > 0) {
    last_call_ = counts.until;
    samples_at_last_call_ = own.samples;
  }
  if (reference.watch == Watch::kMuted) {
    ++reference.turns;
    if (calls > 0) reference.call_samples = std::max(reference.call_samples, 1U);
    reference.NoteRate(calls, seconds * watched);
    reference.estimator.AddCounted(calls);
    // Against its own clock, its ratio is one beyond all doubt.
    constexpr double kSure = 1e12;
    reference.estimator.Add({own.clock, counts.until, kSure, kSure});
  }
  return calls / seconds;
}

void Pacer::End(size_t rivals) {
  const double rate = Read();
  const Watching ended = *std::exchange(watching_, std::nullopt);
  next_turn_ = {};
  if (ended.processes.empty()) return;
  probes_.CloseSlice(slot_);
  if (is_brief_) probes_.PauseSamples(false);
  const Timestamp now = probes_.Now();
  const Duration spent = probes_.CostOfSlot(slot_);
  const Duration wait =
      accounts_.Wait(Job::kPacing, spent - std::exchange(paid_, spent), ended.link_cost, now);
  if (ended.ends_at == Timestamp::max()) return;
  next_turn_ = ended.opened_at + wait * static_cast<int>(rivals);

  Loop& own = loop();
  const bool is_due = own.clock->comparisons() < 16 || ++turns_ % 3 == 0;
  if (rivals == 0 || !is_due || rate == 0 || LoadOf(rate, ended.processes.size(), now) < kLightLoad)
    return;
  const auto result = counter_.CountFewNow(own, ended.processes, SliceCounter::kBriefSlice);
  if (!result || result->counts.state != SliceCounts::State::kDone) return;
  const std::vector<uint32_t>& calls = result->counts.calls_in_cycles;
  double probes = 0;
  for (const uint32_t each : calls) probes += each / static_cast<double>(calls[0]);
  const double cycle = ToSeconds(result->counts.until - result->counts.first_cycle) / calls[0];
  if (probes > 1.7) own.clock->AddComparison(cycle * rate, probes);
}

void Pacer::Retire() {
  Loop& own = loop();
  if (own.reference == kNoFunction) return;
  if (watching_) End(0);
  // If the loop has worked on without its reference, the next clock answers for that time.
  own.clock->End(last_reading_ > last_call_ ? last_call_ : probes_.Now());
  own.clock.reset();
  own.reference = kNoFunction;
  own.cut_slices = 0;
  next_turn_ = {};
}

Timestamp Pacer::Step(size_t rivals, bool may_disturb) {
  Timestamp now = probes_.Now();
  Loop& own = loop();
  if (own.reference != kNoFunction) {
    // The loop has gone on to other work, or its cycles have grown too long.
    // Only a reading shows that, and the next may be far off.
    const bool is_silent =
        last_reading_ - last_call_ > 300ms && own.samples > samples_at_last_call_ + 50;
    if (own.cut_slices >= 2) own.poor_references.push_back(own.reference);
    if (is_silent) roster_[own.reference].NoteRate(0, 10);
    if (is_silent || own.cut_slices >= 2 || roster_.ProcessesOf(own.reference).empty()) Retire();
  }
  if (watching_) {
    const WatchedFunction& reference = roster_[own.reference];
    const bool stays = watching_->ends_at == Timestamp::max();
    const bool was_armed = watching_->processes.empty();
    const bool is_outdated = was_armed != reference.is_armed() ||
                             (stays && !was_armed && now - watching_->opened_at > 500ms &&
                              watching_->processes != roster_.ProcessesOf(own.reference));
    if (now >= watching_->ends_at || is_outdated) {
      End(rivals);
    } else if (now - watching_->read_at >= kReadingPeriod) {
      const double share = Read() * ToSeconds(reference.facts.entry_cost);
      if (stays && !was_armed) {
        const Duration spent = probes_.CostOfSlot(slot_);
        accounts_.AddFixedCost(now, spent - std::exchange(paid_, spent));
        if (share > 2 * accounts_.ArmedShare(false, now) / 3) End(rivals);
      }
    }
  }
  if (!watching_ && may_disturb && now >= next_turn_) {
    if (own.reference == kNoFunction) {
      next_turn_ =
          now + kChoosingPeriod *
                    static_cast<int>(1 + ToSeconds(std::min<Duration>(now - own.first_seen, 10s)));
      own.reference = ChooseReference(now);
      if (own.reference == kNoFunction) return next_turn_;
      own.clock = std::make_shared<WorkClock>();
      last_call_ = others_cost_at_ = now;
      samples_at_last_call_ = own.samples;
      paid_ = probes_.CostOfSlot(slot_);
    }
    Begin(rivals);
    if (watching_ && is_brief_) {
      while (probes_.Now() < watching_->ends_at) probes_.WaitUntil(watching_->ends_at);
      End(rivals);
    }
  }
  now = probes_.Now();
  if (watching_) return std::min(watching_->ends_at, watching_->read_at + kReadingPeriod);
  return may_disturb ? std::max(next_turn_, now) : Timestamp::max();
}

}  // namespace bg
