// Keeps the cost of probes within the budget. docs/how-it-works.md tells the method.
//
// All probes are in place, which is called a window, until the allowance is spent. Then the hot
// ones go, and come back once there is enough for another window. In between, one muted site at a
// time is probed for a moment as an anchor: how often it runs, against its count in the window,
// tells how many windows' worth of work has gone by.
#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "userspace/budget/allowance.h"
#include "userspace/capture/session/mailbox.h"
#include "userspace/capture/tracer/probed_file.h"

namespace bg {

class Governor {
 public:
  Governor(double percent, const ProbeCosts& costs, SharedMaps& maps, Mailbox& mailbox);

  void Add(ProbedFile& file);
  void Remove(ProbedFile& file);

  // Returns when to call it next, unless BPF raises the alarm before.
  Timestamp Tick();
  void Finish();

  // These two are for any thread.
  uint32_t muted_functions() const { return muted_functions_; }
  // Of all that leaves no record: anchors, snapshots, and attaching.
  Duration hidden_cost() const { return Duration(hidden_cost_ns_); }

 private:
  // Hits are judged over the time since the older of two marks.
  struct Marks {
    std::vector<uint32_t> older;
    std::vector<uint32_t> newer;
  };

  struct Heat {
    ProbedFile* file;
    uint32_t site;
    uint32_t hits;
    Duration cost;
  };

  void Mark(Timestamp now, bool forgets_past);
  // Hottest first.
  std::vector<Heat> HeatSinceMark() const;
  void Shed(Timestamp now);
  void ChooseAnchors(const std::vector<Heat>& heat);
  void StepAnchor(Timestamp now);
  void CountWork(Timestamp now);
  void OpenWindow();
  void PostWeight();
  void Charge(Duration cost);
  void ReportPinnedCost(Timestamp now);

  const double percent_;
  const ProbeCosts costs_;
  SharedMaps& maps_;
  Mailbox& mailbox_;
  const Timestamp start_;
  Allowance whole_;
  Allowance between_windows_;  // For the probes that stay.
  uint64_t seen_spent_ns_ = 0;
  bool is_partial_ = false;

  std::map<ProbedFile*, Marks> files_;
  Timestamp older_mark_;
  Timestamp newer_mark_;

  std::vector<Heat> anchors_;
  size_t next_anchor_ = 0;
  std::optional<Heat> anchor_;  // The one in place.
  uint32_t anchor_hits_ = 0;    // At `anchor_since_`.
  Timestamp anchor_since_;
  Timestamp anchor_due_;
  double windows_a_second_ = 0;
  double windows_missed_ = 0;
  Timestamp counted_until_;

  std::atomic<uint32_t> muted_functions_ = 0;
  std::atomic<int64_t> hidden_cost_ns_ = 0;
};

}  // namespace bg
