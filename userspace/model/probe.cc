#include "userspace/model/probe.h"

#include <algorithm>

namespace bg {

const Action* Site::FirstEntry() const {
  const auto found = std::ranges::find_if(actions, [](const Action& action) {
    return action.kind == ActionKind::kEnter || action.kind == ActionKind::kEnterNext;
  });
  return found != actions.end() ? &*found : nullptr;
}

std::optional<uint32_t> ProbePlan::FunctionAround(Address address) const {
  const auto after =
      std::partition_point(ranges.begin(), ranges.end(),
                           [&](const CodeRange& range) { return range.address <= address; });
  if (after == ranges.begin() || address - after[-1].address >= after[-1].size) return std::nullopt;
  return after[-1].function;
}

std::span<const WatchedReturn> ProbePlan::WatchersOf(Address return_address) const {
  const auto from = [&](Address address) {
    return std::lower_bound(watched_returns.begin(), watched_returns.end(),
                            WatchedReturn{address, 0});
  };
  return {from(return_address), from(return_address + 1)};
}

}  // namespace bg
