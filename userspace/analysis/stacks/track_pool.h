#pragma once

#include <vector>

#include "userspace/model/event.h"

namespace bg {

// Hands out track ids, and keeps them small by using them again.
class TrackPool {
 public:
  TrackId Take() {
    if (free_.empty()) return count_++;
    const TrackId id = free_.back();
    free_.pop_back();
    return id;
  }
  void GiveBack(TrackId id) { free_.push_back(id); }

 private:
  std::vector<TrackId> free_;
  TrackId count_ = 0;
};

}  // namespace bg
