#include "exporters/thinned_timeline.h"

#include <algorithm>

#include "exporters/escape.h"
#include "userspace/base/text.h"

namespace bg {
namespace {

constexpr size_t kMostMarks = 5'000;
constexpr size_t kLongestValues = 200;
constexpr size_t kMostValueBytes = 3 << 20;
constexpr int kMostCellBits = 62;

void AppendValues(std::string& text, std::span<const Value> values) {
  for (const Value& value : values) {
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", Printable(value.name),
                        FormatValue(value));
  }
  if (text.size() > kLongestValues) text = Abbreviate(text, kLongestValues);
}

}  // namespace

void ThinnedTimeline::OnLane(const Lane& lane) {
  all_lanes_ = std::max(all_lanes_, lane.id);
  if (lane.id > kMostLanes) return;
  if (lane.id > lanes_.size()) lanes_.resize(lane.id);
  lanes_[lane.id - 1].lane = lane;
}

void ThinnedTimeline::OnSliceBegin(const Lane& lane, const Slice& slice,
                                   std::span<const Value> values) {
  if (lane.id > kMostLanes || slice.depth >= kMostRows) return;
  KeptLane& kept = lanes_[lane.id - 1];
  if (slice.depth >= kept.rows.size()) kept.rows.resize(slice.depth + 1);
  AppendValues(kept.arguments.emplace_back(), values);
}

void ThinnedTimeline::OnSliceEnd(const Lane& lane, const Slice& slice, Duration end,
                                 std::span<const Value> values) {
  if (lane.id > kMostLanes) return;
  if (slice.depth >= kMostRows) {
    ++too_deep_;
    return;
  }
  KeptLane& kept = lanes_[lane.id - 1];
  Block block{slice.start,       end,
              end - slice.start, 1,
              slice.function,    slice.estimated || slice.is_context,
              slice.is_context,  std::move(kept.arguments.back())};
  kept.arguments.pop_back();
  std::vector<Block>& row = kept.rows[slice.depth];
  if (!row.empty() && Absorb(row.back(), block)) return;
  AppendValues(block.values, values);
  row.push_back(std::move(block));
  if (++blocks_ > most_blocks_) Coarsen();
}

void ThinnedTimeline::OnMark(const Lane* lane, Duration time, const std::string& name,
                             const std::string& detail) {
  if (++all_marks_ > kMostMarks) return;
  const uint64_t id = lane != nullptr && lane->id <= kMostLanes ? lane->id : 0;
  marks_.push_back({id, time, Abbreviate(Printable(name + " " + detail), kLongestValues)});
}

bool ThinnedTimeline::Absorb(Block& into, const Block& next) const {
  const auto cell = [this](Duration time) { return time.count() >> cell_bits_; };
  if (cell(into.start) != cell(next.start) || cell(into.longest) != 0 || cell(next.longest) != 0) {
    return false;
  }
  if (next.longest > into.longest) into.function = next.function;
  into.longest = std::max(into.longest, next.longest);
  into.end = next.end;
  into.slices += next.slices;
  into.estimated |= next.estimated;
  into.is_context = false;
  std::string().swap(into.values);
  return true;
}

void ThinnedTimeline::Coarsen() {
  while (blocks_ > most_blocks_ * 3 / 4 && cell_bits_ < kMostCellBits) {
    ++cell_bits_;
    for (KeptLane& lane : lanes_) {
      for (std::vector<Block>& row : lane.rows) {
        std::vector<Block> coarser;
        for (Block& block : row) {
          if (coarser.empty() || !Absorb(coarser.back(), block))
            coarser.push_back(std::move(block));
        }
        blocks_ -= row.size() - coarser.size();
        row = std::move(coarser);
      }
    }
  }
}

std::vector<std::string> ThinnedTimeline::Notes() const {
  uint64_t slices = 0;
  uint64_t merged = 0;
  size_t value_bytes = 0;
  for (const KeptLane& lane : lanes_) {
    for (const std::vector<Block>& row : lane.rows) {
      for (const Block& block : row) {
        slices += block.slices;
        if (block.slices > 1) merged += block.slices;
        if (!block.values.empty()) value_bytes += JsonString(block.values).size();
      }
    }
  }
  std::vector<std::string> notes;
  if (merged > 0) {
    notes.push_back(fmt::format(
        "The timeline is thinned out: {} of its {}, each shorter than {}, are merged with their "
        "neighbours. The table and the flame graph count them all.",
        FormatCount(merged), CountOf(slices, "slice"),
        FormatDuration(Duration(int64_t{1} << cell_bits_))));
  }
  if (all_lanes_ > kMostLanes) {
    notes.push_back(fmt::format("The timeline shows the first {} of {}; choose others with --tid.",
                                kMostLanes, CountOf(all_lanes_, "lane")));
  }
  if (too_deep_ > 0) {
    notes.push_back(fmt::format("The timeline leaves out {} more than {} deep.",
                                CountOf(too_deep_, "slice"), kMostRows));
  }
  if (all_marks_ > kMostMarks) {
    notes.push_back(fmt::format("The timeline marks the first {} of {} gaps and notices.",
                                FormatCount(kMostMarks), FormatCount(all_marks_)));
  }
  if (value_bytes > kMostValueBytes) {
    notes.push_back(fmt::format("The timeline holds the first {} of arguments and results.",
                                FormatSize(kMostValueBytes)));
  }
  return notes;
}

void ThinnedTimeline::WriteRow(const std::vector<Block>& row, SymbolTable& symbols,
                               size_t& value_bytes, Output& output) const {
  Duration previous{};
  std::string values;
  std::string context;
  output.Write(R"({"blocks":[)");
  for (size_t at = 0; at < row.size(); ++at) {
    const Block& block = row[at];
    output.Print("{}{},{},{},{}", at == 0 ? "" : ",", (block.start - previous).count(),
                 (block.end - block.start).count(), symbols.NumberOf(block.function),
                 block.slices * 2 + block.estimated);
    previous = block.end;
    if (block.is_context) context += fmt::format("{}{}", context.empty() ? "" : ",", at);
    if (block.values.empty()) continue;
    const std::string json = JsonString(block.values);
    if ((value_bytes += json.size()) > kMostValueBytes) continue;
    values += fmt::format("{}\"{}\":{}", values.empty() ? "" : ",", at, json);
  }
  output.Print(R"(],"values":{{{}}},"context":[{}]}})", values, context);
}

void ThinnedTimeline::WriteJson(SymbolTable& symbols, Output& output) const {
  size_t value_bytes = 0;
  output.Write(R"({"lanes":[)");
  for (const auto& [lane, rows, arguments] : lanes_) {
    output.Print(R"({}{{"name":{},"program":{},"pid":{},"sampled":{},"rows":[)",
                 lane.id == 1 ? "" : ",", JsonString(Abbreviate(Printable(lane.Name()), 100)),
                 JsonString(Abbreviate(Printable(lane.track.program), 100)), lane.track.pid,
                 lane.sampled);
    for (const std::vector<Block>& row : rows) {
      if (&row != rows.data()) output.Write(",");
      WriteRow(row, symbols, value_bytes, output);
    }
    output.Write("]}");
  }
  output.Print(R"(],"marks":{}}})", JsonArray(marks_, [](const Mark& mark) {
                 return fmt::format("[{},{},{}]", mark.lane, mark.time.count(),
                                    JsonString(mark.text));
               }));
}

}  // namespace bg
