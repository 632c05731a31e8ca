// Decides which of the places where threads wait are waits for work.
//
// A site is a call stack. A server's loop and a request that waits for a row lock may both end in
// epoll_wait, so the system call alone does not tell. Of the sites to which a thread keeps coming
// back, the one nearest the top of its stack is its loop's: the anchor. Any other is judged against
// that, by what it waits for, how much deeper it lies and how often it is reached.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "userspace/model/activity.h"

namespace bg {

// As bg_wait_class.
enum class WaitClass : uint8_t { kNone, kClient, kReadiness, kQueue, kServer, kTimer };
using WaitSiteId = uint32_t;

class WaitSites {
 public:
  explicit WaitSites(Catalog& catalog) : catalog_(catalog) {}

  // `path` ends with the system call.
  WaitSiteId Intern(const CallPath& path, WaitClass wait_class, Timestamp now);
  // A thread has waited at `earlier`, and soon after at `later`.
  void NoteOrder(WaitSiteId earlier, WaitSiteId later);
  void Count(WaitSiteId site, uint64_t waits) { sites_[site].count += waits; }

  // Whether enough has been seen of it to act on IsForWork. The answer may still change.
  bool IsSettled(WaitSiteId site, Timestamp now) const;
  bool IsForWork(WaitSiteId site) const;
  // The marker for the stretches that follow a wait for work. The sites of one loop share it.
  FunctionId StretchAfter(WaitSiteId site);
  const CallPath& path(WaitSiteId site) const { return sites_[site].path; }
  // A line for each site that threads have waited at more than once.
  std::vector<std::string> Describe() const;

 private:
  struct Site {
    CallPath path;
    CallPath own_frames;
    WaitClass wait_class = WaitClass::kNone;
    Timestamp first_seen;
    uint64_t count = 0;
    std::set<WaitSiteId> earlier;
    std::set<WaitSiteId> later;
    std::optional<FunctionId> stretch;
  };

  WaitClass ClassOf(const CallPath& path, WaitClass of_call) const;
  const Site& AnchorOf(const Site& site) const;

  Catalog& catalog_;
  std::vector<Site> sites_;
  std::map<CallPath, WaitSiteId> ids_;
};

}  // namespace bg
