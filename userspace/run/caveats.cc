#include "userspace/run/caveats.h"

#include <algorithm>

#include "userspace/base/log.h"

namespace bg {

void WarnOfCaveats(const Profile& profile) {
  for (const std::string& caveat : Caveats(profile)) {
    const bool is_note = std::any_of(
        profile.anomalies.begin(), profile.anomalies.end(), [&](const AnomalySummary& summary) {
          const AnomalyInfo& info = Describe(summary.anomaly);
          return info.severity == Severity::kNote && caveat.starts_with(info.explanation);
        });
    (is_note ? LogInfo : LogWarning)(caveat);
  }
}

}  // namespace bg
