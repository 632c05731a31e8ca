// Keeps the latest blocks of a recording in memory. Each block can be read without the others, so
// forgetting the oldest costs nothing, and saving is only writing out the rest.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "userspace/base/output.h"
#include "userspace/recording/block_encoder.h"

namespace bg {

struct FlightLimits {
  static constexpr uint64_t kDefaultBytes = 64 << 20;
  static constexpr uint64_t kLeastBytes = 64 << 10;

  std::optional<Duration> time;  // At least this much is kept, if it fits.
  uint64_t bytes = kDefaultBytes;
};

class FlightRecorder final : public recording::BlockEncoder {
 public:
  FlightRecorder(const Catalog& catalog, FlightLimits limits);

  // Writes what is kept as a whole recording. It may be called between any two events after
  // OnBegin, and after OnEnd. The caller flushes `output`.
  void Save(Output& output);
  uint64_t bytes_kept() const { return bytes_; }

  void OnNotice(const Notice& notice) override;
  void OnProgress(const Progress& progress) override;
  void OnEnd(const Outcome& outcome) override;

 private:
  // All notices of a kind as one, with the first one's detail.
  using Notices = std::map<Anomaly, Notice>;

  struct KeptBlock {
    std::string bytes;
    Timestamp latest;
    Notices notices;
  };

  void OnBlock(std::string block, Timestamp latest) override;
  void ForgetOld();

  const FlightLimits flight_limits_;
  std::deque<KeptBlock> blocks_;
  uint64_t bytes_ = 0;
  Timestamp now_;
  Notices draft_notices_;
  // What the forgotten blocks said, such as which functions were skipped, still holds.
  Notices forgotten_notices_;
  std::optional<Timestamp> forgotten_until_;
  bool was_full_ = false;  // The last block to go went for want of room, and not for its age.
  bool has_begun_ = false;
  Outcome outcome_{.complete = false};
};

}  // namespace bg
