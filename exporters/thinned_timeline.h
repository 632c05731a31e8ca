// A timeline that fits a web page, however long the stream is.
//
// Time is divided into cells. Slices shorter than a cell that start in the same cell, at the same
// depth of one lane, become one block, which keeps their number and the name of the longest. Cells
// start at one nanosecond and double whenever there are too many blocks.
#pragma once

#include <string>
#include <vector>

#include "exporters/symbol_table.h"
#include "exporters/timeline_sink.h"
#include "userspace/base/output.h"

namespace bg {

class ThinnedTimeline : public TimelineSink {
 public:
  static constexpr size_t kMostLanes = 256;
  static constexpr uint32_t kMostRows = 128;

  explicit ThinnedTimeline(const Catalog& catalog, size_t most_blocks = 300'000)
      : TimelineSink(catalog), most_blocks_(most_blocks) {}

  // What was thinned out: a sentence each.
  std::vector<std::string> Notes() const;
  // The TimelineData of timeline.js.
  void WriteJson(SymbolTable& symbols, Output& output) const;

 private:
  struct Block {
    Duration start;
    Duration end;
    Duration longest;
    uint64_t slices;
    FunctionId function;
    bool estimated;
    bool is_context;
    std::string values;  // Only of a block that is one slice.
  };
  struct KeptLane {
    Lane lane;
    std::vector<std::vector<Block>> rows;
    std::vector<std::string> arguments;  // Of the open slices.
  };
  struct Mark {
    uint64_t lane;  // 0 for the whole run.
    Duration time;
    std::string text;
  };

  void OnLane(const Lane& lane) override;
  void OnSliceBegin(const Lane& lane, const Slice& slice, std::span<const Value> values) override;
  void OnSliceEnd(const Lane& lane, const Slice& slice, Duration end,
                  std::span<const Value> values) override;
  void OnMark(const Lane* lane, Duration time, const std::string& name,
              const std::string& detail) override;

  bool Absorb(Block& into, const Block& next) const;
  void Coarsen();
  void WriteRow(const std::vector<Block>& row, SymbolTable& symbols, size_t& value_bytes,
                Output& output) const;

  const size_t most_blocks_;
  int cell_bits_ = 0;
  size_t blocks_ = 0;
  std::vector<KeptLane> lanes_;  // By id, less one.
  std::vector<Mark> marks_;
  uint64_t all_lanes_ = 0;
  uint64_t all_marks_ = 0;
  uint64_t too_deep_ = 0;
};

}  // namespace bg
