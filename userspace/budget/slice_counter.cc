#include "userspace/budget/slice_counter.h"

#include <algorithm>

namespace bg {
namespace {

using namespace std::chrono_literals;

// The hits of one slice. It goes on past that to the end of a cycle, up to the limit.
constexpr Duration kEnoughHits = 250us;
constexpr Duration kHitLimit = 5ms;
// What the probes of a slice may add to one cycle. Short cycles get less, or requests would queue.
constexpr Duration kLeastAddedToCycle = 16us;
constexpr Duration kMostAddedToCycle = 80us;
constexpr Duration kMostSpentOnLinks = 1200us;
constexpr double kWantedCycles = 40;
constexpr Duration kLongestSlice = 150ms;
// Where cycles are slow, one long slice does more for its links than several short ones.
constexpr Duration kLongestMajorSlice = 300ms;
constexpr double kLeastMajorPart = 0.005;
// A major function that is this much less overdue than the first would only make a brief slice
// dearer. A long one has room, and whatever it leaves out goes unwatched for that long.
constexpr double kWidestMajorRanks = 5;
// Of the major job, while a function has yet to have its first turn.
constexpr double kWeightWithNewcomers = 1.8;
constexpr Duration kScoutingSlice = 30ms;
constexpr Duration kNothingToDoPeriod = 20ms;
constexpr double kDoubtOfCutSlice = 12;
constexpr Duration kStall = 2ms;
// In calls a second.
constexpr double kFrequentRate = 2000;
// Of its turn, for a slice that another job asks for.
constexpr Duration kFurthestAhead = 200ms;
constexpr Duration kShortestRest = 2ms;
constexpr size_t kQueueLength = 1024;
// How far down the queue a slice looks for functions that fit it.
constexpr size_t kLookAhead = 512;
constexpr double kCallSamplesInSlice = 32;
// With no reference to go by, so few functions that are known to run share a slice.
constexpr double kRunningWithoutReference = 8;

}  // namespace

Job SliceCounter::JobFor(FunctionKey key, Timestamp now) const {
  const WatchedFunction& function = roster_[key];
  const bool runs = function.activity == Activity::kCalled ||
                    (function.activity == Activity::kOnStack && function.turns < 3);
  if (!runs) return Job::kScouting;
  // One that was muted for its heat may be in a burst that is soon over.
  const bool was_hot =
      function.turns == 0 && function.cooling_time > Duration() && function.recent_calls >= 8;
  return was_hot || roster_.PartOfTime(key, now) >= kLeastMajorPart ? Job::kCountingMajor
                                                                    : Job::kCountingMinor;
}

bool SliceCounter::Wants(FunctionKey key, Timestamp now) {
  const WatchedFunction& function = roster_[key];
  if (function.watch != Watch::kMuted || !function.is_countable() || !function.is_in_scope ||
      function.facts.entry_sites > CountingSlice::kMostSites / 2) {
    return false;
  }
  if (JobFor(key, now) != job_ || roster_.ProcessesOf(key).empty()) return false;
  const Loop* loop = roster_.LoopOf(key);
  return loop == nullptr || (loop->reference != key && loop->CanBeCounted(now));
}

void SliceCounter::FillQueue(Timestamp now, double widest_ranks) {
  std::vector<std::pair<double, FunctionKey>> ranked;
  const auto rank = [&](FunctionKey key) {
    if (!Wants(key, now)) return;
    const WatchedFunction& function = roster_[key];
    const double waited = ToSeconds(now - std::max(function.last_turn, roster_.start())) + 0.001;
    const Loop* loop = roster_.LoopOf(key);
    const bool is_new = function.turns == 0 || (loop != nullptr && loop->has_clock() &&
                                                !function.estimator.GoesBy(*loop->clock));
    const double need = is_new ? 8 : 0.03 + function.estimator.unevenness();
    // One that is called many times in a cycle leaves less room for others.
    const double cost = std::sqrt(std::clamp(CallsInCycle(key, loop), 1.0, 3.0));
    const double importance = roster_.Importance(key, now);
    const double worth = job_ == Job::kCountingMajor ? std::sqrt(importance) : importance;
    ranked.emplace_back(-worth * waited * need / cost, key);
  };
  if (job_ != Job::kScouting) std::ranges::for_each(roster_.running(), rank);
  for (FunctionKey key = 0; job_ == Job::kScouting && key < roster_.size(); ++key) rank(key);
  const auto end = ranked.begin() + static_cast<ptrdiff_t>(std::min(ranked.size(), kQueueLength));
  std::partial_sort(ranked.begin(), end, ranked.end());
  queue_.clear();
  for (auto entry = ranked.begin();
       entry != end && -entry->first * widest_ranks >= -ranked[0].first; ++entry)
    queue_.push_back(entry->second);
  queued_at_ = now;
}

// A function that has not been seen yet most likely belongs to the busiest loop. So does one that
// is called often, if that loop does nearly all the work.
const Loop* SliceCounter::LoopFor(FunctionKey key, Timestamp now) {
  // With no reference to pay for, a slice can last long enough to show that it is cheap to arm.
  if (roster_[key].turns > 0 && roster_[key].activity < Activity::kOnStack) return nullptr;
  const Loop* loop = roster_.LoopOf(key);
  if (loop == nullptr) {
    double all_seconds = 0;
    for (const auto& [root, other] : roster_.loops()) {
      all_seconds += other.cpu_seconds.At(now);
      if (loop == nullptr || other.cpu_seconds.At(now) > loop->cpu_seconds.At(now)) loop = &other;
    }
    const bool is_likely = loop != nullptr && roster_[key].rate() > kFrequentRate &&
                           loop->cpu_seconds.At(now) > 0.9 * all_seconds;
    if (roster_[key].activity == Activity::kCalled && !is_likely) return nullptr;
  }
  return loop != nullptr && loop->has_clock() && loop->clock->rate() > 0 ? loop : nullptr;
}

bool SliceCounter::IsFrequent(FunctionKey key) const {
  const WatchedFunction& function = roster_[key];
  return function.turns == 0 ? function.activity >= Activity::kOnStack
                             : function.rate() > kFrequentRate;
}

double SliceCounter::CallsInCycle(FunctionKey key, const Loop* loop) const {
  const WatchedFunction& function = roster_[key];
  if (function.turns > 0 && loop != nullptr && loop->has_clock() && loop->clock->rate() > 0)
    return function.rate() / loop->clock->rate();
  constexpr std::array kLikelyCalls{0.1, 0.5, 1.5, 1.5};
  return function.turns > 0 && function.recent_calls == 0
             ? 0
             : kLikelyCalls[static_cast<size_t>(function.activity)];
}

void SliceCounter::Draw(CountingSlice& slice, const Loop* loop, double cycles) {
  const double each =
      std::clamp(kCallSamplesInSlice / static_cast<double>(slice.functions.size()), 1.0, 4.0);
  for (CountingSlice::Counted& counted : slice.functions) {
    const WatchedFunction& function = roster_[counted.function];
    if (function.is_armed()) continue;
    const double calls = loop != nullptr ? CallsInCycle(counted.function, loop) * cycles : 100;
    // Its paths are soon known well enough, and each sample costs as much as twenty hits.
    const double wanted = each / (1 + function.call_samples / 32.0);
    // A function that was thought to be rare may turn out not to be.
    const double least = function.turns == 0 ? 16 : 2;
    counted.draw_period = static_cast<uint32_t>(std::clamp(calls / wanted, least, 1e6));
    counted.draws_first = function.call_samples == 0;
  }
}

CountingSlice SliceCounter::Compose(Timestamp now) {
  const Loop* loop = LoopFor(queue_.front(), now);
  // A leader is counted before those that it leads, and with few other probes to swell its batches.
  const FunctionKey leader =
      loop != nullptr ? roster_.LeaderOf(queue_.front(), *loop) : kNoFunction;
  const bool is_for_leader = loop != nullptr && leader != loop->reference &&
                             roster_.ReferenceFor(queue_.front(), *loop) == loop->reference;
  if (is_for_leader && leader != queue_.front() && Wants(leader, now) &&
      LoopFor(leader, now) == loop) {
    std::erase(queue_, leader);
    queue_.push_front(leader);
  }
  const FunctionKey first = queue_.front();
  const FunctionKey reference = loop != nullptr ? roster_.ReferenceFor(first, *loop) : kNoFunction;
  const size_t mappers = roster_.ProcessesOf(first).size();
  CountingSlice slice{.length = kScoutingSlice, .enough = kEnoughHits, .limit = kEnoughHits};
  size_t process_count = std::min<size_t>(mappers, 4);
  const Duration longest = job_ == Job::kCountingMajor ? kLongestMajorSlice : kLongestSlice;
  double cycles_a_second = 0;  // In one process.
  double room = kRunningWithoutReference * 1.5 * ToSeconds(roster_[first].facts.entry_cost);
  if (loop != nullptr) {
    slice.functions.push_back({reference});
    slice.follows_cycles = true;
    slice.limit = kHitLimit;
    const size_t workers = std::max<size_t>(loop->WorkingProcesses().size(), 1);
    cycles_a_second = loop->clock->rate() / static_cast<double>(std::min<size_t>(workers, mappers));
    const double in_one = cycles_a_second * ToSeconds(longest);
    // Few cycles are enough for a steady ratio, and each further process is another link.
    const double wanted = kWantedCycles * std::max(roster_[first].estimator.unevenness(), 0.25) *
                          (job_ == Job::kCountingMajor && roster_[first].turns > 1 ? 1 : 0.2);
    process_count =
        std::clamp<size_t>(std::lround(wanted / in_one), 1, std::min<size_t>(mappers, 3));
    room = std::clamp(0.5 / cycles_a_second, ToSeconds(kLeastAddedToCycle),
                      ToSeconds(kMostAddedToCycle));
    if (is_for_leader) room = 0;
  }

  size_t sites = loop != nullptr ? roster_[reference].facts.entry_sites : 0;
  double cycle_cost = loop != nullptr ? ToSeconds(roster_[reference].facts.entry_cost) : 0;
  const size_t references = slice.functions.size();
  size_t passed_over = 0;
  size_t frequent = 0;
  for (auto next = queue_.begin(); next != queue_.end() && passed_over < kLookAhead &&
                                   slice.functions.size() < CountingSlice::kMostFunctions;) {
    const FunctionKey key = *next;
    const FunctionFacts& facts = roster_[key].facts;
    const double cost = CallsInCycle(key, loop) * ToSeconds(facts.entry_cost);
    const bool is_first = slice.functions.size() == references;
    const bool fits = roster_[key].file == roster_[first].file && LoopFor(key, now) == loop &&
                      cycle_cost + cost <= room &&
                      (frequent < accounts_.most_frequent_in_slice() || !IsFrequent(key)) &&
                      sites + facts.entry_sites <= CountingSlice::kMostSites && key != reference &&
                      (loop == nullptr || roster_.LeaderOf(key, *loop) == reference);
    if (!is_first && !fits) {
      ++next, ++passed_over;
      continue;
    }
    next = queue_.erase(next);
    if (!Wants(key, now)) continue;
    slice.functions.push_back({key});
    sites += facts.entry_sites;
    cycle_cost += cost;
    frequent += IsFrequent(key) ? 1 : 0;
    if (accounts_.LinkCost(sites, process_count, mappers) > kMostSpentOnLinks &&
        slice.functions.size() > 12 / process_count)
      break;
  }
  slice.processes = roster_.DrawProcesses(first, loop, process_count, accounts_.random());

  double cycles = 0;
  if (loop != nullptr) {
    const double rate = cycles_a_second * static_cast<double>(slice.processes.size());
    // Having paid for the links, it is worth staying for as many hits as they cost. It may also
    // have to wait through a cycle for the first to begin.
    slice.enough = std::max({kEnoughHits, accounts_.LinkCost(sites, process_count, mappers) / 2,
                             std::min(usual_waste_ + 3 * FromSeconds(cycle_cost), kHitLimit) / 3});
    slice.length =
        std::clamp<Duration>(FromSeconds(2 * kWantedCycles / rate), kScoutingSlice, longest);
    if (is_for_leader) slice.enough *= 2;
    cycles = std::clamp(ToSeconds(slice.enough) / cycle_cost, 1.0,
                        std::max(rate * ToSeconds(slice.length), 1.0));
    deadline_ = now + FromSeconds(cycles * (1 / rate + cycle_cost));
  } else {
    deadline_ = now + slice.length;
  }
  Draw(slice, loop, cycles);
  expected_cycles_ = cycles;
  return slice;
}

bool SliceCounter::Open(CountingSlice slice, const Loop* loop, Duration expected,
                        Duration patience) {
  if (slice.processes.empty()) return false;
  for (CountingSlice::Counted& counted : slice.functions)
    counted.likely_rate = roster_[counted.function].rate();
  slice.has_separate_link = accounts_.do_links_stall() && slice.processes.size() == 1;
  opened_at_ = probes_.Now();
  is_brief_ = expected < kBriefSlice;
  if (is_brief_) probes_.PauseSamples(true);
  const Duration cost_before = probes_.CostOfSlot(slot_);
  Probes::Outcome outcome = probes_.OpenSlice(slot_, slice);
  accounts_.NoteOpening(
      std::ranges::count_if(slice.functions,
                            [this](const auto& each) { return IsFrequent(each.function); }),
      probes_.Now() - opened_at_ > outcome.cost + kStall &&
          probes_.CostOfSlot(slot_) - cost_before > kStall);
  for (const FunctionKey key : outcome.refused) roster_[key].watch = Watch::kUnprobeable;
  size_t sites = 0;
  for (const auto& counted : slice.functions) sites += roster_[counted.function].facts.entry_sites;
  const size_t mappers = roster_.ProcessesOf(slice.functions.back().function).size();
  accounts_.NoteLinkCost(accounts_.LinkCost(sites, slice.processes.size(), mappers), outcome.cost);
  deadline_ = probes_.Now() + slice.length + patience;
  clock_ = loop != nullptr ? loop->clock : nullptr;
  open_ = {
      .slice = std::move(slice), .failed = std::move(outcome.failed), .link_cost = outcome.cost};
  return true;
}

void SliceCounter::OpenIfDue() {
  const Timestamp now = probes_.Now();
  if (open_ || now < next_turn_) return;
  may_compare_ = true;
  // Ranking all functions takes a while, so a long queue serves several slices.
  const bool is_major = job_ == Job::kCountingMajor;
  const size_t ranked = job_ == Job::kScouting ? roster_.size() : roster_.running().size();
  const bool is_stale = is_major || ranked < kQueueLength || now - queued_at_ > 250ms;
  while (!is_stale && !queue_.empty() && !Wants(queue_.front(), now)) queue_.pop_front();
  if (is_stale || queue_.empty())
    FillQueue(now, is_major && was_brief_ ? kWidestMajorRanks : HUGE_VAL);
  // Until a function has had one turn, nothing at all is known of its calls.
  const bool has_newcomer = !queue_.empty() && roster_[queue_.front()].turns == 0;
  const double weight = is_major                 ? (has_newcomer ? kWeightWithNewcomers : 0.6)
                        : job_ == Job::kScouting ? 0.1
                                                 : (has_newcomer ? 0.6 : 0.25);
  accounts_.SetWeight(job_, queue_.empty() ? 0 : weight);
  next_turn_ = now + kNothingToDoPeriod * static_cast<int>(1 + ranked / kQueueLength);
  if (queue_.empty()) return;
  const Loop* loop = LoopFor(queue_.front(), now);
  CountingSlice slice = Compose(now);
  const Duration patience = loop != nullptr ? slice.length / 2 : Duration();
  Open(std::move(slice), loop, deadline_ - now, patience);
}

SliceCounter::Result SliceCounter::Finish() {
  Result result = *std::exchange(open_, std::nullopt);
  result.counts = probes_.ReadSlice(slot_);
  probes_.CloseSlice(slot_);
  if (is_brief_) probes_.PauseSamples(false);
  Credit(result);
  if (result.slice.follows_cycles)
    was_brief_ = result.counts.until - result.counts.since < kScoutingSlice;
  // The hits that came while the last slice's probes went out are paid now.
  const Duration spent = probes_.CostOfSlot(slot_);
  const Duration hits = spent - std::exchange(paid_, spent);
  usual_waste_ += (hits - result.counts.cost - usual_waste_) / 16;
  const Duration wait = accounts_.Wait(job_, hits, result.link_cost, probes_.Now());
  paid_until_ = std::max(paid_until_, opened_at_) + wait;
  next_turn_ = std::max(paid_until_, probes_.Now() + kShortestRest);
  return result;
}

void SliceCounter::Tend() {
  if (open_ &&
      (probes_.Now() >= deadline_ || probes_.ReadSlice(slot_).state != SliceCounts::State::kOpen))
    Finish();
}

void SliceCounter::Close() {
  if (open_) Finish();
}

std::optional<SliceCounter::Result> SliceCounter::RunToEnd() {
  while (probes_.Now() < deadline_ && probes_.ReadSlice(slot_).state == SliceCounts::State::kOpen)
    probes_.WaitUntil(deadline_);
  Result result = Finish();
  return result.failed.empty() ? std::optional(std::move(result)) : std::nullopt;
}

std::optional<SliceCounter::Result> SliceCounter::CountNow(std::span<const FunctionKey> functions,
                                                           std::vector<Pid> processes,
                                                           Duration length, int times_usual_hits) {
  Close();
  if (job_ == Job::kCountingMajor) accounts_.SetWeight(job_, kWeightWithNewcomers);
  CountingSlice slice{.processes = std::move(processes),
                      .length = length,
                      .enough = times_usual_hits * kEnoughHits,
                      .limit = times_usual_hits * kEnoughHits};
  for (const FunctionKey key : functions) slice.functions.push_back({key});
  return Open(std::move(slice), nullptr, {}, {}) ? RunToEnd() : std::nullopt;
}

std::optional<SliceCounter::Result> SliceCounter::CountFewNow(const Loop& loop,
                                                              std::vector<Pid> processes,
                                                              Duration length) {
  const Timestamp now = probes_.Now();
  if (open_ || !may_compare_ || paid_until_ > now + kFurthestAhead) return std::nullopt;
  FillQueue(now, HUGE_VAL);
  const FunctionFacts& reference = roster_[loop.reference].facts;
  expected_cycles_ = 0;
  CountingSlice slice{
      {{loop.reference}}, std::move(processes), true, length, kEnoughHits, kHitLimit, true};
  double added = 0;
  for (auto next = queue_.begin(); next != queue_.end() && added < 2 &&
                                   slice.functions.size() <= accounts_.most_frequent_in_slice();) {
    const double calls = CallsInCycle(*next, &loop);
    // A probe of another kind has a cost that is not known as well, against the reference's.
    if (Wants(*next, now) && roster_[*next].turns > 0 && roster_.LoopOf(*next) == &loop &&
        roster_.ReferenceFor(*next, loop) == loop.reference && calls > 0.3 && added + calls < 4 &&
        roster_[*next].facts.entry_cost == reference.entry_cost) {
      added += calls;
      slice.functions.push_back({*next});
      next = queue_.erase(next);
    } else {
      ++next;
    }
  }
  if (added < 0.8) return std::nullopt;
  may_compare_ = false;
  return Open(std::move(slice), &loop, {}, length) ? RunToEnd() : std::nullopt;
}

void SliceCounter::Credit(const Result& result) {
  const auto& [slice, counts, failed, link_cost] = result;
  const auto has_failed = [&](FunctionKey key) {
    return std::ranges::find(result.failed, key) != result.failed.end();
  };
  const bool has_reference = slice.follows_cycles && !has_failed(slice.functions[0].function);
  const double cycles = has_reference ? counts.calls_in_cycles[0] : 0;
  const bool is_cut = counts.state == SliceCounts::State::kCut;
  double work = cycles;
  // Of a cycle that was cut, any amount may be missing.
  double doubt_of_cycles = is_cut && cycles > 0 ? 1 + 20 / cycles : 1;
  if (Loop* loop = has_reference ? roster_.LoopOf(slice.functions[0].function) : nullptr;
      loop != nullptr && loop->reference == slice.functions[0].function) {
    const bool has_run_without = cycles == 0 && std::ranges::max(counts.calls) >= 20;
    for (size_t index = 1; index < counts.calls.size(); ++index) {
      const double early = counts.calls[index] - counts.calls_in_cycles[index];
      const double usual = CallsInCycle(slice.functions[index].function, loop);
      loop->works_in_batches |=
          early >= 8 && early > 5 * usual && usual > 0.3 && slice.processes.size() == 1;
    }
    if (cycles >= 2) loop->cut_slices = 0;
    if ((is_cut && cycles < 2) || has_run_without) ++loop->cut_slices;
  } else if (has_reference) {
    const CallEstimator& reference = roster_[slice.functions[0].function].estimator;
    const double ratio = reference.RatioTo(*clock_).value_or(0);
    work = ratio > 0 ? cycles / ratio : 0;
    doubt_of_cycles *= reference.DoubtOfRatio();
  }

  const double length = std::max(ToSeconds(counts.until - counts.since), 1e-6);
  const double seconds = length * static_cast<double>(slice.processes.size()) /
                         roster_.MappersOf(slice.functions.back().function);
  const double load =
      std::min(ToSeconds(counts.cost) / length / static_cast<double>(slice.processes.size()), 0.98);
  const Timestamp middle = counts.since + (counts.until - counts.since) / 2;

  for (size_t index = slice.follows_cycles ? 1 : 0; index < slice.functions.size(); ++index) {
    const CountingSlice::Counted& counted = slice.functions[index];
    WatchedFunction& function = roster_[counted.function];
    function.last_turn = counts.until;
    if (has_failed(counted.function) || function.watch == Watch::kUnused) continue;
    const double calls = counts.calls[index];
    if (calls > 0) roster_.Raise(counted.function, Activity::kCalled);
    if (function.watch != Watch::kMuted) continue;
    ++function.turns;
    if (calls > 0 && counted.draw_period > 0)
      function.call_samples +=
          (counted.draws_first ? 1 : 0) + counts.calls[index] / counted.draw_period;
    function.estimator.AddCounted(calls);
    if (work > 0 && clock_->rate() > 0) {
      const double in_cycles = counts.calls_in_cycles[index];
      function.NoteRate(in_cycles, work / clock_->rate());
      // With one or two cycles, a function that runs in another phase may have a whole batch.
      const bool is_scant = cycles < std::min(expected_cycles_ / 3, in_cycles / 4);
      // Beside the reference of another phase, only a light slice gives a fair ratio.
      const Loop* loop = roster_.LoopOf(counted.function);
      const FunctionKey reference = slice.functions[0].function;
      if (loop != nullptr && loop->clock == clock_ && reference == loop->reference &&
          slice.functions.size() > 4 && roster_.LeaderOf(counted.function, *loop) != reference) {
        continue;
      }
      function.estimator.Add({clock_, middle, in_cycles, work, doubt_of_cycles, is_scant});
    } else {
      function.NoteRate(calls, seconds);
      if (has_reference) continue;
      // Hits that ended the slice early may have been a moment's burst, or a small part of one.
      const double doubt = 1 / (1 - load) * (is_cut ? kDoubtOfCutSlice : 1);
      function.estimator.Add(
          {WorkClock::OfTime(), middle, calls, seconds * (1 - load * load), doubt});
    }
  }
}

}  // namespace bg
