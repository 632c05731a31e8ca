#include "userspace/capture/tracer/governor.h"

#include <fmt/core.h>

#include <algorithm>

#include "userspace/base/log.h"

namespace bg {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

// Probes cost more in a real program, whose caches they disturb, than when they are calibrated.
constexpr double kSpentPart = 0.7;
// The parts of that which go to the probes that stay between windows, and to anchors.
constexpr double kStayingPart = 0.2;
constexpr double kAnchorPart = 0.15;

// A shorter window would not hold a whole lap of a server's event loop.
constexpr Duration kShortestWindow = 25ms;
constexpr Duration kLongestWindow = 100ms;
constexpr Duration kMarkPeriod = 100ms;
constexpr Duration kAnchorLength = 2500us;
constexpr Duration kAnchorPeriod = 40ms;
constexpr size_t kMostAnchors = 16;
// An anchor slows what it measures. Beyond this, how much is more noise than signal.
constexpr double kLargestAnchorCorrection = 4;
// A site with fewer hits may have run in the window by chance.
constexpr uint32_t kFewestHitsToMute = 3;
// What a hit between windows costs beyond the trap, as it may take a snapshot.
constexpr Duration kStayingHitSurcharge = 1us;
// What it costs a process to have one breakpoint put in and taken out.
constexpr Duration kBreakpointCost = 4us;

Duration Scaled(Duration duration, double factor) {
  return std::chrono::duration_cast<Duration>(duration * factor);
}

// Of the time that passes, since the percentage is of the time that the target would have taken.
double ShareOf(double percent) { return kSpentPart * percent / (100 + percent); }

// A second's worth. A small budget gets less, as muting takes about as long again.
Duration BurstOf(double percent) {
  const double seconds = 0.5 + 0.5 * std::min(percent / 100, 1.0);
  return std::max(Scaled(1s, seconds * percent / 100), kShortestWindow);
}

}  // namespace

Governor::Governor(double percent, const ProbeCosts& costs, SharedMaps& maps, Mailbox& mailbox)
    : percent_(percent),
      costs_(costs),
      maps_(maps),
      mailbox_(mailbox),
      start_(Now()),
      whole_(ShareOf(percent), BurstOf(percent), start_),
      between_windows_(ShareOf(percent) * kStayingPart, Scaled(BurstOf(percent), kStayingPart),
                       start_),
      seen_spent_ns_(maps.state().spent_ns),
      older_mark_(start_),
      newer_mark_(start_) {
  maps_.state().alarm_at = seen_spent_ns_ + whole_.level().count();
}

void Governor::Add(ProbedFile& file) {
  const std::vector<uint32_t> zeros(file.site_count());
  files_[&file] = {zeros, zeros};
  file.SetWindow(!is_partial_);
}

void Governor::Remove(ProbedFile& file) {
  files_.erase(&file);
  muted_functions_ -= file.muted().function_count();
  std::erase_if(anchors_, [&](const Heat& anchor) { return anchor.file == &file; });
  if (anchor_ && anchor_->file == &file) anchor_.reset();
}

Timestamp Governor::Tick() {
  const Timestamp now = Now();
  const uint64_t spent_ns = maps_.state().spent_ns;
  const Duration spent(spent_ns - std::exchange(seen_spent_ns_, spent_ns));
  whole_.Advance(now);
  whole_.Spend(spent);
  between_windows_.Advance(now);
  if (is_partial_) between_windows_.Spend(spent);

  const Duration window = std::clamp(whole_.capacity() / 2, kShortestWindow, kLongestWindow);
  // Short of that, the alarm would only come again at once.
  constexpr Duration kEmpty = 500us;
  if ((is_partial_ ? between_windows_ : whole_).level() < kEmpty) {
    Shed(now);
  } else if (is_partial_ && !anchor_ && whole_.level() >= window) {
    OpenWindow();
  } else if (is_partial_ && now >= anchor_due_) {
    StepAnchor(now);
  }
  if (now - newer_mark_ >= kMarkPeriod) {
    Mark(now, false);
    for (auto& [file, marks] : files_) file->FinishShedding();
  }

  const uint64_t alarm_at =
      seen_spent_ns_ + (is_partial_ ? between_windows_ : whole_).level().count();
  maps_.state().alarm_at = alarm_at;
  if (maps_.state().spent_ns >= alarm_at) return now;
  return std::min(newer_mark_ + kMarkPeriod, is_partial_ ? anchor_due_ : Timestamp::max());
}

void Governor::Mark(Timestamp now, bool forgets_past) {
  for (auto& [file, marks] : files_) {
    std::swap(marks.older, marks.newer);
    for (uint32_t site = 0; site < marks.newer.size(); ++site) {
      marks.newer[site] = file->HitsOf(site);
      // BPF only counts these: anchors, and probes on their way in or out.
      if (!is_partial_ || !file->muted().IsMuted(site)) continue;
      Charge((marks.newer[site] - marks.older[site]) *
             CostOfHit(costs_, file->planned()->plan().sites[site].kind));
    }
    if (forgets_past) marks.older = marks.newer;
  }
  older_mark_ = forgets_past ? now : newer_mark_;
  newer_mark_ = now;
}

std::vector<Governor::Heat> Governor::HeatSinceMark() const {
  std::vector<Heat> heat;
  for (const auto& [file, marks] : files_) {
    for (uint32_t site = 0; site < marks.older.size(); ++site) {
      const uint32_t hits = file->HitsOf(site) - marks.older[site];
      if (hits == 0 || file->muted().IsPinned(site)) continue;
      heat.push_back(
          {file, site, hits, hits * CostOfHit(costs_, file->planned()->plan().sites[site].kind)});
    }
  }
  std::sort(heat.begin(), heat.end(), [](const Heat& a, const Heat& b) { return a.cost > b.cost; });
  return heat;
}

void Governor::Shed(Timestamp now) {
  const bool ends_window = !is_partial_;
  const std::vector<Heat> heat = HeatSinceMark();
  Duration all{};
  Duration staying{};
  const auto cost_of_staying = [](const Heat& each) {
    return each.file->muted().IsMuted(each.site) ? Duration()
                                                 : each.cost + each.hits * kStayingHitSurcharge;
  };
  for (const Heat& each : heat) {
    if (ends_window || !each.file->muted().IsMuted(each.site)) all += each.cost;
    staying += cost_of_staying(each);
  }
  // The same hits will come in the time that the target spent on its own work.
  const Duration own_time = std::max(now - older_mark_ - all, all / 20);
  const Duration affordable = Scaled(own_time, between_windows_.share() / 2);
  std::map<ProbedFile*, std::vector<uint32_t>> hot;
  for (const Heat& each : heat) {
    if (staying <= affordable) break;
    if (each.file->muted().IsMuted(each.site) || (ends_window && each.hits < kFewestHitsToMute))
      continue;
    hot[each.file].push_back(each.site);
    staying -= cost_of_staying(each);
  }

  const Timestamp window_start = older_mark_;
  Mark(now, true);

  // In this order, no hit is taken for part of a whole stack once a probe may be missing.
  std::vector<std::pair<ProbedFile*, MutedSet::Change>> changes;
  for (const auto& [file, sites] : hot) {
    const MutedSet::Change& change = changes.emplace_back(file, file->Mute(sites)).second;
    muted_functions_ += change.functions.size();
    mailbox_.Post([set = file->planned(), functions = change.functions, now](HitSink& sink) {
      for (const uint32_t function : functions) sink.OnMuted({set.get(), function}, now);
    });
  }
  maps_.SetPartial(is_partial_ = true);
  if (ends_window) {
    mailbox_.Post(
        [start = window_start, end = Now()](HitSink& sink) { sink.OnWindowEnd(start, end); });
    ChooseAnchors(heat);
    counted_until_ = now;
    windows_missed_ = 0;
    for (auto& [file, marks] : files_) file->SetWindow(false);
  }
  for (const auto& [file, change] : changes) file->Shed(change);
  LogDetail(fmt::format("after {} of hits in {}, muting {} took {}", FormatDuration(all),
                        FormatDuration(now - window_start), CountOf(muted_functions_, "function"),
                        FormatDuration(Now() - now)));
  between_windows_.Fill();
  if (ends_window) anchor_due_ = Now() + kAnchorPeriod / 2;
}

// The sites that run about once for each piece of the work are those at the cool end of the ones
// that make most of the hits. They also slow it least.
void Governor::ChooseAnchors(const std::vector<Heat>& heat) {
  anchors_.clear();
  uint64_t all = 0;
  for (const Heat& each : heat) {
    const bool is_cheap = each.file->planned()->plan().sites[each.site].kind == SiteKind::kEmulated;
    if (!each.file->muted().IsMuted(each.site) || (!is_cheap && !anchors_.empty())) continue;
    anchors_.push_back(each);
    all += each.hits;
  }
  std::stable_sort(anchors_.begin(), anchors_.end(),
                   [](const Heat& a, const Heat& b) { return a.hits > b.hits; });
  std::vector<Heat> chosen;
  uint64_t before = 0;
  for (const Heat& each : anchors_) {
    before += each.hits;
    const double point = 0.6 + 0.3 * static_cast<double>(chosen.size()) / kMostAnchors;
    if (chosen.size() < kMostAnchors &&
        static_cast<double>(before) >= point * static_cast<double>(all)) {
      chosen.push_back(each);
    }
  }
  anchors_ = std::move(chosen);
}

void Governor::StepAnchor(Timestamp now) {
  if (anchors_.empty()) {
    anchor_due_ = now + kAnchorPeriod;
  } else if (!anchor_) {
    anchor_ = anchors_[next_anchor_++ % anchors_.size()];
    anchor_->file->SetAnchor(anchor_->site);
    anchor_hits_ = anchor_->file->HitsOf(anchor_->site);
    anchor_since_ = Now();
    anchor_due_ = anchor_since_ + kAnchorLength;
  } else {
    const uint32_t hits = anchor_->file->HitsOf(anchor_->site) - anchor_hits_;
    const Duration length = Now() - anchor_since_;
    anchor_->file->SetAnchor(std::nullopt);
    const Duration cost = anchor_->cost / anchor_->hits * hits;
    // A hit that is only counted reads no return address.
    const Duration delay = cost - hits * costs_.return_address_read;
    const Duration own_time =
        std::max(length - delay, Scaled(length, 1 / kLargestAnchorCorrection));
    windows_a_second_ = hits / Seconds(own_time).count() / anchor_->hits;
    CountWork(now);
    const Duration attaching = 4 * anchor_->file->process_count() * kBreakpointCost;
    const Duration whole_cost = cost + attaching;
    Charge(attaching);
    anchor_due_ =
        now + std::max(kAnchorPeriod, Scaled(whole_cost, 1 / (whole_.share() * kAnchorPart)));
    anchor_.reset();
  }
}

void Governor::CountWork(Timestamp now) {
  windows_missed_ += windows_a_second_ * Seconds(now - counted_until_).count();
  counted_until_ = now;
}

void Governor::OpenWindow() {
  for (auto& [file, marks] : files_) {
    file->SetWindow(true);
    Charge(file->muted_site_count() * file->process_count() * kBreakpointCost);
  }
  PostWeight();
  Mark(Now(), true);
  maps_.SetPartial(is_partial_ = false);
}

void Governor::PostWeight() {
  const Timestamp now = Now();
  CountWork(now);
  mailbox_.Post([weight = static_cast<float>(1 + windows_missed_), now](HitSink& sink) {
    sink.OnWindowWeight(weight, now);
  });
}

void Governor::Charge(Duration cost) {
  whole_.Spend(cost);
  hidden_cost_ns_ += cost.count();
}

void Governor::Finish() {
  const Timestamp now = Now();
  maps_.state().alarm_at = UINT64_MAX;
  ReportPinnedCost(now);
  if (is_partial_) PostWeight();
}

void Governor::ReportPinnedCost(Timestamp now) {
  Duration cost{};
  for (const auto& [file, marks] : files_) {
    for (uint32_t site = 0; site < file->site_count(); ++site) {
      if (!file->muted().IsPinned(site)) continue;
      cost += file->HitsOf(site) * CostOfHit(costs_, file->planned()->plan().sites[site].kind);
    }
  }
  if (cost == Duration()) return;
  const double percent = 100 * Seconds(cost) / Seconds(now - start_);
  const std::string figure = fmt::format("{}, {:.1f}% of the run", FormatDuration(cost), percent);
  if (percent > percent_) return mailbox_.PostNotice(Anomaly::kOverBudget, figure);
  LogInfo("the functions named with -F are never muted; their probes cost " + figure);
}

}  // namespace bg
