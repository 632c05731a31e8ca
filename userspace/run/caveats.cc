#include "userspace/run/caveats.h"

#include <algorithm>

#include "userspace/base/log.h"
#include "userspace/model/caveats.h"

namespace bg {

void WarnOfCaveats(const Profile& profile) {
  const std::vector<Caveat> said = BriefCaveats(profile);
  for (const Caveat& caveat : said) {
    (caveat.severity == Severity::kNote ? LogInfo : LogWarning)(caveat.sentence);
  }
  for (const Caveat& caveat : ListCaveats(profile)) {
    if (std::ranges::count(said, caveat.sentence, &Caveat::sentence) == 0) {
      LogDetail(caveat.sentence);
    }
  }
}

}  // namespace bg
