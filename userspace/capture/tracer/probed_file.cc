#include "userspace/capture/tracer/probed_file.h"

#include <algorithm>
#include <numeric>

#include "userspace/decode/value_records.h"

namespace bg {
namespace {

constexpr size_t kSitesInShard = 320;
// More would make muting quicker, but if we are killed the kernel closes them one after another.
constexpr size_t kMostShards = 40;
// Most sites of a hot function lie in callers that are cold. Those with this many times fewer hits
// than the hottest can wait.
constexpr uint32_t kHeatSpread = 200;

void DescribeSite(const Site& site, volatile bg_site& entry) {
  uint8_t flags = site.on_goroutine ? BG_SITE_GOROUTINE : 0;
  if (const Action* action = site.FirstEntry()) {
    const bool is_call = action->depth < 0;
    flags |= (is_call ? BG_SITE_CALLS : BG_SITE_ENTERS) | BG_SITE_NEEDS_CALLERS;
    entry.return_depth = is_call ? site.length : action->depth;
  }
  entry.flags = flags;
}

}  // namespace

Duration CostOfHit(const ProbeCosts& costs, SiteKind kind) {
  if (kind == SiteKind::kReturn) return costs.return_probe;
  return kind == SiteKind::kStepped ? costs.stepped : costs.emulated;
}

Result<std::unique_ptr<ProbedFile>> ProbedFile::Create(FilePlan plan, const Setup& setup,
                                                       ProbePrograms& programs) {
  BG_ASSIGN(const SiteId first, programs.ReserveSites(plan.plan.probes.sites.size()));
  std::unique_ptr<ProbedFile> file(
      new ProbedFile(std::make_shared<PlannedFile>(std::move(plan), first), setup, programs));
  for (uint32_t index = 0; index < file->site_count(); ++index) {
    const std::vector<Fetch>& fetches = file->planned_->plan().sites[index].fetches;
    if (!fetches.empty()) BG_TRY(programs.SetFetches(first + index, fetches));
  }
  return file;
}

ProbedFile::ProbedFile(std::shared_ptr<const PlannedFile> planned, const Setup& setup,
                       ProbePrograms& programs)
    : planned_(std::move(planned)), programs_(programs), muted_(planned_->plan(), setup.pinned) {
  const size_t shards =
      setup.has_budget ? std::clamp<size_t>(site_count() / kSitesInShard, 1, kMostShards) : 1;
  groups_.resize(kFirstShard + shards);
  for (uint32_t index = 0; index < site_count(); ++index) {
    const Site& site = planned_->plan().sites[index];
    volatile bg_site& entry = programs_.site(planned_->first_site() + index);
    DescribeSite(site, entry);
    if (!muted_.IsPinned(index)) {
      entry.cost_ns = std::min<int64_t>(
          (CostOfHit(setup.costs, site.kind) + CostOfFetches(site.fetches)).count(), UINT16_MAX);
    } else if (setup.pinned.size() == 1) {
      // What lies above it is filtered out, and it may be very hot.
      entry.flags = entry.flags & ~BG_SITE_NEEDS_CALLERS;
    }
    group_of_.push_back(muted_.IsPinned(index) ? size_t{kPinnedGroup}
                                               : kFirstShard + index * shards / site_count());
    groups_[group_of_.back()].push_back(index);
  }
}

ProbedFile::~ProbedFile() {
  while (!links_.empty()) Detach(links_.begin()->first);
  programs_.FreeSites(planned_->first_site(), site_count());
}

Result<ProbedFile::GroupLinks> ProbedFile::Link(std::span<const uint32_t> sites, Pid pid) {
  std::array<std::vector<ProbePrograms::Probe>, 2> probes;
  for (const uint32_t index : sites) {
    const Site& site = planned_->plan().sites[index];
    probes[site.kind == SiteKind::kReturn ? 1 : 0].push_back(
        {site.offset, planned_->first_site() + index});
  }
  GroupLinks links;
  for (size_t kind = 0; kind < probes.size(); ++kind) {
    if (probes[kind].empty()) continue;
    BG_ASSIGN(links[kind], programs_.Attach(binary().fd(), probes[kind], kind == 1, pid));
  }
  return links;
}

void ProbedFile::Close(GroupLinks& links) {
  for (std::unique_ptr<ProbeLink>& link : links) programs_.closer().Close(std::move(link));
}

Status ProbedFile::Attach(Pid pid) {
  Detach(pid);
  std::vector<GroupLinks>& links = links_[pid];
  links.resize(groups_.size());
  for (size_t group = 0; group < groups_.size(); ++group) {
    if (!IsOn(group)) continue;
    Result<GroupLinks> made = Link(groups_[group], pid);
    if (!made) {
      Detach(pid);
      return Failure(std::move(made.error()));
    }
    links[group] = std::move(*made);
  }
  return {};
}

void ProbedFile::Detach(Pid pid) {
  auto node = links_.extract(pid);
  if (!node) return;
  for (GroupLinks& links : node.mapped()) Close(links);
}

std::set<Address> ProbedFile::FindRefused(Pid pid) {
  std::vector<uint32_t> all(site_count());
  std::iota(all.begin(), all.end(), 0);
  std::set<Address> refused;
  for (std::vector<std::span<const uint32_t>> pending = {all}; !pending.empty();) {
    const std::span<const uint32_t> sites = pending.back();
    pending.pop_back();
    Result<GroupLinks> links = Link(sites, pid);
    if (links) Close(*links);
    if (links || !IsRefusal(links.error())) continue;
    if (sites.size() == 1) {
      refused.insert(planned_->plan().sites[sites[0]].address);
    } else {
      pending.push_back(sites.first(sites.size() / 2));
      pending.push_back(sites.subspan(sites.size() / 2));
    }
  }
  return refused;
}

// A process for which the new link fails has ended, or keeps the old one.
// Closing comes last, as it would hold up the attaching.
void ProbedFile::Relink(const std::vector<size_t>& groups) {
  std::vector<GroupLinks> replaced;
  for (const size_t group : groups) {
    for (auto& [pid, links] : links_) {
      Result<GroupLinks> made = IsOn(group) ? Link(groups_[group], pid) : GroupLinks();
      if (made) replaced.push_back(std::exchange(links[group], std::move(*made)));
    }
  }
  for (GroupLinks& links : replaced) Close(links);
}

MutedSet::Change ProbedFile::Mute(std::span<const uint32_t> sites) {
  MutedSet::Change change;
  for (const uint32_t site : sites) muted_.Mute(site, change);
  for (const uint32_t site : change.sites) {
    volatile bg_site& entry = programs_.site(planned_->first_site() + site);
    entry.flags = entry.flags | BG_SITE_MUTED;
  }
  return change;
}

void ProbedFile::Shed(const MutedSet::Change& change) {
  BG_CHECK(!is_window_open_);
  uint32_t most_hits = 0;
  for (const uint32_t site : change.sites) most_hits = std::max(most_hits, HitsOf(site));
  std::vector<size_t> urgent;
  for (const uint32_t site : change.sites) {
    groups_[kMutedGroup].push_back(site);
    const size_t group = group_of_[site];
    std::erase(groups_[group], site);
    stale_groups_.insert(group);
    if (HitsOf(site) > most_hits / kHeatSpread &&
        std::find(urgent.begin(), urgent.end(), group) == urgent.end()) {
      urgent.push_back(group);
    }
  }
  for (const size_t group : urgent) stale_groups_.erase(group);
  Relink(urgent);
}

void ProbedFile::FinishShedding() {
  Relink({stale_groups_.begin(), stale_groups_.end()});
  stale_groups_.clear();
}

void ProbedFile::SetWindow(bool is_open) {
  if (std::exchange(is_window_open_, is_open) == is_open) return;
  // The kernel removes them in this order, so the cost falls fastest with the hottest first.
  std::vector<std::pair<uint32_t, uint32_t>> by_heat;
  for (const uint32_t site : groups_[kMutedGroup]) by_heat.emplace_back(HitsOf(site), site);
  std::sort(by_heat.rbegin(), by_heat.rend());
  for (size_t i = 0; i < by_heat.size(); ++i) groups_[kMutedGroup][i] = by_heat[i].second;
  Relink({kMutedGroup});
}

void ProbedFile::SetAnchor(std::optional<uint32_t> site) {
  groups_[kAnchorGroup].clear();
  if (site) groups_[kAnchorGroup].push_back(*site);
  Relink({kAnchorGroup});
}

}  // namespace bg
