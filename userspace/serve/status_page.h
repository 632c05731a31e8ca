// The page at /: the targets, and the flame graph and busiest functions of one of them.
#pragma once

#include "userspace/base/output.h"
#include "userspace/model/profile.h"
#include "userspace/serve/target_metrics.h"

namespace bg {

struct StatusPage {
  std::vector<const TargetMetrics*> targets;  // Their names need no escaping in a URL.
  std::string shown;                          // The name of one.
  std::shared_ptr<const Profile> recent;      // Its calls; may be null.
  bool is_paused = false;
  bool is_config_current = true;
};

void WriteStatusPage(const StatusPage& page, Output& output);

}  // namespace bg
