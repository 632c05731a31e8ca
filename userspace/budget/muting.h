// Which functions of a plan must go for a site to go. Functions share sites, and some learn of
// their exit from another's.
#pragma once

#include <algorithm>
#include <vector>

#include "userspace/model/probe.h"

namespace bg {

class MutedSet {
 public:
  // `pinned` are the functions that are never muted. So are those that they depend on.
  MutedSet(const ProbePlan& plan, const std::vector<uint32_t>& pinned);

  bool IsPinned(uint32_t site) const { return pinned_sites_[site]; }
  bool IsMuted(uint32_t site) const { return muted_sites_[site]; }
  size_t function_count() const { return std::ranges::count(muted_functions_, true); }

  struct Change {
    std::vector<uint32_t> functions;
    std::vector<uint32_t> sites;  // That no function needs any more.
  };
  // Mutes the functions that need `site`, and adds to `change` all that goes with them.
  void Mute(uint32_t site, Change& change);

 private:
  void MuteSiteIfUnneeded(uint32_t site, Change& change);

  const ProbePlan& plan_;
  std::vector<std::vector<uint32_t>> dependents_;
  std::vector<bool> muted_functions_;
  std::vector<bool> muted_sites_;
  std::vector<bool> pinned_sites_;
};

}  // namespace bg
