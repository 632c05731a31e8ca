#include "userspace/serve/target_metrics.h"

namespace bg {

std::string TargetHealth::Trouble(Timestamp now) const {
  constexpr Duration kLongestSilence = std::chrono::seconds(30);
  if (state == State::kFailed) return "failed: " + error;
  if (state == State::kRunning && now - progress.time > kLongestSilence) {
    return "stalled for " + FormatDuration(now - progress.time);
  }
  return {};
}

std::string TargetHealth::Summary(Timestamp now) const {
  if (std::string trouble = Trouble(now); !trouble.empty()) return trouble;
  if (state == State::kAttaching) return "attaching";
  if (state == State::kEnded) return "ended";
  if (progress.processes == 0) return "waiting for a process";
  return progress.functions == 0 ? "no function is probed" : "tracing";
}

}  // namespace bg
