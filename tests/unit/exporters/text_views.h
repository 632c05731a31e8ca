// The views of a scripted run, for the tests of this folder.
#pragma once

#include <string>

#include "exporters/replay_text.h"
#include "tests/support/call_script.h"
#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/tee.h"

namespace bg {

inline std::string TimesOver(int times, const std::string& script) {
  std::string all;
  for (int i = 0; i < times; ++i) all += script + " ";
  return all;
}

// Every view starts with a line break here, so that an expected text can start on its own line.
struct TextViews {
  explicit TextViews(const std::string& script, const ReplayOptions& options = {}) {
    Output output;
    ReplayPrinter printer(catalog, options, output);
    Aggregator aggregator(catalog);
    Tee both(printer, aggregator);
    PlayScript(script, catalog, both);
    replay = "\n" + output.text();
    profile = aggregator.Snapshot();
  }

  template <typename Write, typename... Arguments>
  std::string Text(Write write, const Arguments&... arguments) const {
    Output output;
    write(profile, arguments..., output);
    return "\n" + output.text();
  }

  Catalog catalog;
  Profile profile;
  std::string replay;
};

// A server that waits for 97% of four seconds. Only `serve` is probed; `get` has an estimate, and
// the calls of `wait` and `hash` were not counted.
inline constexpr const char* kSampledServer =
    "sampled mute:main mute:wait mute:get mute:hash +4s "
    "sample:main/get/hash=30ms sample:main/get=90ms sample:main/wait/[off-cpu]=3877ms "
    "^main{ %get{ +1234ns } serve{ +2ms cost:1us } }? "
    "called:main/get estimate:get=105021,102000,108100 estimate:main=0";

}  // namespace bg
