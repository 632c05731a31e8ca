// One planned file, and its probes in the processes that map it.
//
// A link can only be closed whole. So under a budget the sites are spread over several links, and
// to take a few away, the others of their link are attached again before it is closed. The muted
// sites then share one link, which comes and goes with the windows.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "userspace/budget/muting.h"
#include "userspace/capture/tracer/probe_programs.h"
#include "userspace/plan/planned_file.h"

namespace bg {

Duration CostOfHit(const ProbeCosts& costs, SiteKind kind);

class ProbedFile {
 public:
  static constexpr Pid kEveryProcess = 0;

  struct Setup {
    ProbeCosts costs;
    bool has_budget = false;
    std::vector<uint32_t> pinned;  // Functions.
  };

  static Result<std::unique_ptr<ProbedFile>> Create(FilePlan plan, const Setup& setup,
                                                    ProbePrograms& programs);
  ~ProbedFile();

  const std::shared_ptr<const PlannedFile>& planned() const { return planned_; }
  const Binary& binary() const { return *planned_->file().binary; }
  const MutedSet& muted() const { return muted_; }
  uint32_t site_count() const { return planned_->plan().sites.size(); }
  size_t process_count() const { return links_.size(); }
  size_t muted_site_count() const { return groups_[kMutedGroup].size(); }
  bool IsAttachedTo(Pid pid) const { return links_.contains(pid); }
  // It wraps around.
  uint32_t HitsOf(uint32_t site) const {
    return programs_.site(planned_->first_site() + site).hits;
  }

  Status Attach(Pid pid);
  void Detach(Pid pid);
  // After Attach has failed with a refusal: the instructions that caused it.
  std::set<Address> FindRefused(Pid pid);

  // Decides what goes with `sites`, which are in order of heat. Shed then takes the hot ones away,
  // and FinishShedding the others.
  MutedSet::Change Mute(std::span<const uint32_t> sites);
  void Shed(const MutedSet::Change& change);
  void FinishShedding();
  // Puts the probes of the muted sites back, or takes them away again.
  void SetWindow(bool is_open);
  // Probes one muted site, only to count its hits; or none.
  void SetAnchor(std::optional<uint32_t> site);

 private:
  // Its ordinary probes, and its uretprobes.
  using GroupLinks = std::array<std::unique_ptr<ProbeLink>, 2>;
  enum : uint8_t { kMutedGroup, kAnchorGroup, kPinnedGroup, kFirstShard };

  ProbedFile(std::shared_ptr<const PlannedFile> planned, const Setup& setup,
             ProbePrograms& programs);

  Result<GroupLinks> Link(std::span<const uint32_t> sites, Pid pid);
  void Close(GroupLinks& links);
  void Relink(const std::vector<size_t>& groups);
  bool IsOn(size_t group) const { return group != kMutedGroup || is_window_open_; }

  const std::shared_ptr<const PlannedFile> planned_;
  ProbePrograms& programs_;
  MutedSet muted_;
  std::vector<std::vector<uint32_t>> groups_;
  std::vector<uint8_t> group_of_;  // By site, until it is muted.
  std::map<Pid, std::vector<GroupLinks>> links_;
  std::set<size_t> stale_groups_;  // Their links still have muted sites.
  bool is_window_open_ = true;
};

}  // namespace bg
