#include "userspace/analysis/explain/causes.h"

#include <algorithm>
#include <cmath>

namespace bg {
namespace {

using Kind = Cause::Kind;

// Of all the extra time: the least for a cause, and for the causes together.
constexpr double kLeastShare = 0.1;
constexpr double kLeastExplained = 0.25;
// Time on a CPU is followed into callees that each have this share, and together this part of it.
constexpr double kLeastBranchShare = 0.25;
constexpr double kLeastCoveredPart = 0.7;
// Of the time of page faults: if they are blocked for this part, they wait for a disk.
constexpr double kLeastMajorPart = 0.1;
constexpr double kMoreCallsFactor = 3;
constexpr uint64_t kFewestOrdinaryCalls = 5;
constexpr size_t kDeepestCause = 512;

// For each call, in nanoseconds.
struct Leaf {
  const CallPath* path = nullptr;
  double slow = 0;
  double ordinary = 0;
};

double ExtraIn(std::span<const Leaf> leaves) {
  double extra = 0;
  for (const Leaf& leaf : leaves) extra += leaf.slow - leaf.ordinary;
  return extra;
}

bool StartsWith(const CallPath& path, const CallPath& prefix) {
  return std::ranges::mismatch(path, prefix).in2 == prefix.end();
}

class CauseFinder {
 public:
  CauseFinder(const Catalog& catalog, std::span<const SlowCall* const> calls, const CallSums& slow,
              const CallSums& ordinary)
      : catalog_(catalog),
        calls_(calls),
        slow_(slow),
        ordinary_(ordinary),
        extra_(static_cast<double>((slow.mean() - ordinary.mean()).count())) {}

  std::vector<Cause> Find() {
    if (extra_ <= 0) return {};
    std::map<Kind, std::vector<Leaf>> trees;
    for (const CallSums* sums : {&slow_, &ordinary_}) {
      for (const auto& [key, time] : sums->parts) {
        if (key.first == ThreadState::kBehindTracer || sums->count == 0) continue;
        const double mean = static_cast<double>(time.count()) / static_cast<double>(sums->count);
        trees[KindOf(key.first, key.second)].push_back(
            {&key.second, sums == &slow_ ? mean : 0, sums == &slow_ ? 0 : mean});
      }
    }
    for (const auto& [kind, leaves] : trees) Descend({.kind = kind}, leaves);
    std::ranges::stable_sort(causes_, std::greater(), &Cause::extra);
    double explained = 0;
    for (const Cause& cause : causes_) explained += cause.share;
    if (explained < kLeastExplained) return {};
    for (Cause& cause : causes_) Complete(cause);
    return std::move(causes_);
  }

 private:
  bool IsPageFault(FunctionId id) const {
    const Function& function = catalog_.function(id);
    return function.kind == FunctionKind::kKernel && function.name == kPageFaultFrame;
  }

  Kind KindOf(ThreadState state, const CallPath& path) const {
    if (state == ThreadState::kRunnable) return Kind::kCpu;
    if (!path.empty() && IsPageFault(path.back())) return Kind::kPageFaults;
    return state == ThreadState::kRunning ? Kind::kRunning : Kind::kBlocked;
  }

  // All the leaves lie at or below the path of `cause`.
  void Descend(Cause cause, std::span<const Leaf> leaves) {
    const double extra = ExtraIn(leaves);
    if (extra < kLeastShare * extra_) return;
    const size_t depth = cause.path.size();
    if (std::ranges::any_of(leaves, [](const Leaf& leaf) { return leaf.ordinary > 0; }))
      cause.ordinary_frames = depth;
    std::map<FunctionId, std::vector<Leaf>> callees;
    for (const Leaf& leaf : leaves) {
      if (depth < leaf.path->size() && depth < kDeepestCause)
        callees[(*leaf.path)[depth]].push_back(leaf);
    }
    const double least_branch =
        cause.kind == Kind::kBlocked || depth == 0
            ? kLeastShare * extra_
            : std::min(kLeastBranchShare * extra_, kLeastCoveredPart * extra);
    double covered = 0;
    for (const auto& [function, below] : callees) {
      const double part = ExtraIn(below);
      if (part >= least_branch && part >= kLeastShare * extra_) covered += part;
    }
    if (covered < kLeastCoveredPart * extra) {
      cause.extra = Duration(std::llround(std::min(extra, extra_)));
      cause.share = std::min(extra / extra_, 1.0);
      return causes_.push_back(std::move(cause));
    }
    cause.path.emplace_back();
    for (const auto& [function, below] : callees) {
      cause.path.back() = function;
      Descend(cause, below);
    }
  }

  void Complete(Cause& cause) const {
    std::vector<const CallPart*> parts;
    for (const SlowCall* call : calls_) {
      const size_t before = parts.size();
      for (const CallPart& part : call->parts) {
        if (KindOf(part.what.state, part.what.path) == cause.kind &&
            StartsWith(part.what.path, cause.path))
          parts.push_back(&part);
      }
      cause.calls += parts.size() > before ? 1 : 0;
    }
    if (parts.empty()) return;
    const auto is_mostly = [&](auto holds, double least = 0.5) {
      double balance = 0;
      for (const CallPart* part : parts)
        balance +=
            static_cast<double>(part->what.time.count()) * (holds(*part) ? 1 - least : -least);
      return balance > 0;
    };
    if (cause.kind == Kind::kPageFaults) {
      cause.is_major =
          is_mostly([](const CallPart& part) { return part.what.state == ThreadState::kBlocked; },
                    kLeastMajorPart);
      if (cause.path.empty() || !IsPageFault(cause.path.back()))
        cause.path.push_back(parts[0]->what.path.back());
    }
    if (cause.kind == Kind::kBlocked &&
        is_mostly([](const CallPart& part) { return part.is_lock; }))
      cause.kind = Kind::kLock;
    if (is_mostly([](const CallPart& part) { return !part.chain.empty(); }))
      cause.blocker = BlockerOf(parts);
    cause.more_calls = MoreCallsOn(cause.path);
  }

  // The threads of a pool differ only by their numbers.
  static std::string RoleOf(const ThreadName& thread) {
    std::string name = thread.name;
    std::erase_if(name, [](char each) { return each >= '0' && each <= '9'; });
    return name;
  }

  static Cause::Blocker BlockerOf(std::vector<const CallPart*> parts) {
    std::erase_if(parts, [](const CallPart* part) { return part->chain.empty(); });
    std::map<std::string, Duration> roles;
    for (const CallPart* part : parts)
      AddCapped(roles[RoleOf(part->chain.back().thread)], part->what.time);
    const std::string role =
        std::ranges::max_element(roles, {}, [](const auto& entry) { return entry.second; })->first;
    std::erase_if(parts,
                  [&](const CallPart* part) { return RoleOf(part->chain.back().thread) != role; });
    std::vector<PathTime> doings;
    for (const CallPart* part : parts) {
      const Waker& last = part->chain.back();
      if (last.meanwhile.time > Duration()) {
        doings.push_back({last.meanwhile.state, last.meanwhile.path, part->what.time});
      } else if (!last.waking_path.empty()) {
        doings.push_back({ThreadState::kRunning, last.waking_path, part->what.time});
      }
    }
    // Each of a queue of waiters has been woken by the one before it, so the shortest chain is the
    // one with only the links that matter.
    const std::vector<Waker>& chain =
        (*std::ranges::min_element(parts, {}, [](const CallPart* part) {
          return std::pair(part->chain.size(), -part->what.time);
        }))->chain;
    return {chain.back().thread, DominantPath(doings), {chain.begin(), chain.end() - 1}};
  }

  // The outermost such function, as those below it follow from that.
  std::optional<Cause::MoreCalls> MoreCallsOn(const CallPath& path) const {
    if (ordinary_.single_calls < kFewestOrdinaryCalls) return std::nullopt;
    for (const FunctionId id : path) {
      const auto each = [&](const CallSums& sums) {
        double calls = 0;
        for (const auto& [function, count] : sums.callees) {
          if (catalog_.function(function).name == catalog_.function(id).name)
            calls += static_cast<double>(count);
        }
        return calls / static_cast<double>(sums.single_calls);
      };
      const Cause::MoreCalls more{id, each(slow_), each(ordinary_)};
      if (more.slow >= kMoreCallsFactor * std::max(more.ordinary, 1.0)) return more;
    }
    return std::nullopt;
  }

  const Catalog& catalog_;
  const std::span<const SlowCall* const> calls_;
  const CallSums& slow_;
  const CallSums& ordinary_;
  const double extra_;
  std::vector<Cause> causes_;
};

}  // namespace

std::vector<Cause> RankCauses(const Catalog& catalog, std::span<const SlowCall* const> calls,
                              const CallSums& slow, const CallSums& ordinary) {
  return CauseFinder(catalog, calls, slow, ordinary).Find();
}

}  // namespace bg
