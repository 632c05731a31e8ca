#include "userspace/model/activity.h"

#include <algorithm>
#include <map>

namespace bg {
namespace {

constexpr std::string_view kStretchPrefix = "[busy after ";
constexpr double kDominantPart = 0.6;

template <typename Key>
std::pair<Key, Duration> Longest(const std::map<Key, Duration>& times) {
  return *std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; });
}

}  // namespace

Duration Activity::TimeWithin(Timestamp from, Timestamp until) const {
  if (is_drawn) return end > from && end <= until ? what.time : Duration();
  return std::max(std::min(end, until) - std::max(end - what.time, from), Duration());
}

PathTime DominantPath(std::span<const PathTime> parts) {
  if (parts.empty()) return {};
  std::map<ThreadState, Duration> states;
  for (const PathTime& part : parts) AddCapped(states[part.state], part.time);
  const auto [state, time] = Longest(states);
  PathTime dominant{state, {}, time};
  std::vector<const PathTime*> below;
  for (const PathTime& part : parts) {
    if (part.state == state) below.push_back(&part);
  }
  for (size_t depth = 0;; ++depth) {
    std::erase_if(below, [&](const PathTime* part) { return part->path.size() == depth; });
    if (below.empty()) return dominant;
    std::map<FunctionId, Duration> callees;
    for (const PathTime* part : below) AddCapped(callees[part->path[depth]], part->time);
    const std::pair<FunctionId, Duration> callee = Longest(callees);
    if (callee.second < kDominantPart * time) return dominant;
    dominant.path.push_back(callee.first);
    std::erase_if(below, [&](const PathTime* part) { return part->path[depth] != callee.first; });
  }
}

FunctionId InternStretch(Catalog& catalog, std::string_view waiter, uint64_t loop) {
  return catalog.Intern(Function{.name = std::string(kStretchPrefix).append(waiter) + "]",
                                 .kind = FunctionKind::kMarker,
                                 .address = loop});
}

bool IsStretch(const Function& function) {
  return function.kind == FunctionKind::kMarker && function.name.starts_with(kStretchPrefix) &&
         function.name.ends_with(']');
}

std::string_view WaiterOfStretch(const Function& function) {
  const std::string_view name = function.name;
  return name.substr(kStretchPrefix.size(), name.size() - kStretchPrefix.size() - 1);
}

}  // namespace bg
