// Time summed by state and call path.
#pragma once

#include <map>

#include "userspace/model/activity.h"

namespace bg {

class PathTimes {
 public:
  using Key = std::pair<ThreadState, CallPath>;

  // Past this many paths, the time of a new one counts for its state alone.
  static constexpr size_t kMostPaths = 1 << 16;

  void Add(const PathTime& part) {
    Key key(part.state, part.path);
    if (times_.size() >= kMostPaths && !times_.contains(key)) key.second.clear();
    AddCapped(times_[std::move(key)], part.time);
  }

  std::vector<PathTime> List() const {
    std::vector<PathTime> parts;
    for (const auto& [key, time] : times_) parts.push_back({key.first, key.second, time});
    return parts;
  }
  size_t size() const { return times_.size(); }
  std::map<Key, Duration>::const_iterator begin() const { return times_.begin(); }
  std::map<Key, Duration>::const_iterator end() const { return times_.end(); }

 private:
  std::map<Key, Duration> times_;
};

}  // namespace bg
