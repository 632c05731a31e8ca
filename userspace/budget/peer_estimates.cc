#include "userspace/budget/peer_estimates.h"

#include <algorithm>
#include <numeric>

namespace bg {
namespace {

constexpr size_t kFewestPeers = 40;
constexpr uint32_t kManySightings = 8;

}  // namespace

std::optional<PeerEstimates::Kind> PeerEstimates::KindOf(const WatchedFunction& function) {
  if (function.watch != Watch::kMuted || !function.heating) return std::nullopt;
  return Kind(*function.heating, function.estimator.sightings() >= kManySightings);
}

void PeerEstimates::Add(const WatchedFunction& counted, double calls) {
  if (const auto kind = KindOf(counted)) peers_[*kind].calls.push_back(calls);
}

std::optional<CallInterval> PeerEstimates::For(const WatchedFunction& function) {
  const auto kind = KindOf(function);
  const auto found = kind ? peers_.find(*kind) : peers_.end();
  if (found == peers_.end() || found->second.calls.size() < kFewestPeers) return std::nullopt;
  auto& [calls, estimate] = found->second;
  if (estimate) return estimate;
  std::sort(calls.begin(), calls.end());
  const double mean = std::reduce(calls.begin(), calls.end()) / static_cast<double>(calls.size());
  const size_t tail = calls.size() / kFewestPeers;
  // The peers' counts are estimates too.
  constexpr double kDoubt = 1.5;
  return estimate = {mean, std::min(calls[tail], mean) / kDoubt,
                     std::max(calls[calls.size() - 1 - tail], mean) * kDoubt};
}

}  // namespace bg
