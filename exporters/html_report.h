#pragma once

#include <string>
#include <vector>

#include "exporters/thinned_timeline.h"
#include "userspace/base/output.h"
#include "userspace/model/profile.h"

namespace bg {

// Why the slow calls were slow. All of its text may hold arbitrary bytes from the target.
struct ReportExplanation {
  std::vector<std::string> paragraphs;  // Plain sentences; the first is the headline.
  std::string example;                  // Preformatted text: the slowest example.
  // Of that example, for a button that shows it in the timeline. With no duration there is none.
  Timestamp start;
  Duration duration{};
};

// One page that needs no network. `timeline` has seen the same stream that `profile` merged. The
// page opens on `explanation`, or has no such view if that is null.
void WriteHtmlReport(const Profile& profile, const ThinnedTimeline& timeline,
                     const ReportExplanation* explanation, Output& output);

}  // namespace bg
