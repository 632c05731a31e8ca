// Hands each record of the per-CPU rings to those who read its kind.
#pragma once

#include <array>
#include <vector>

#include "userspace/capture/instrument.h"

namespace bg {

class RecordRouter {
 public:
  void Add(Instrument& instrument);
  void Route(Bytes record, HitSink& sink) const;

 private:
  std::array<std::vector<Instrument*>, BG_RECORD_KINDS> readers_;
};

class RingQueue final : public RecordQueue {
 public:
  RingQueue(Ring& ring, const RecordRouter& router) : ring_(ring), router_(router) {}

  Timestamp Peek() override;
  Timestamp Deliver(HitSink& sink) override;

 private:
  Ring& ring_;
  const RecordRouter& router_;
};

}  // namespace bg
