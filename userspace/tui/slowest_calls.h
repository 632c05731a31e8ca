// Keeps each function's slowest call with the calls inside it, in one pass over a stream.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "userspace/model/span.h"

namespace bg {

struct KeptCall {
  FunctionId function = 0;
  uint32_t depth = 0;
  uint64_t order = 0;  // In which calls began.
  Timestamp start;
  Duration duration{};
  Duration self{};
  Ending ending = Ending::kReturned;
  bool is_context = false;  // A muted caller, whose times mean nothing.
};

struct CallTree {
  std::string thread;
  std::vector<FunctionId> callers;  // The nearest few, outermost first.
  std::vector<Value> values;        // Its arguments and results.
  uint64_t calls_inside = 0;
  // The longest of those calls and then the call itself, each after those inside it.
  std::vector<KeptCall> calls;
};

class SlowestCalls : public SpanSink {
 public:
  // A tree keeps at least this many calls, and at most twice as many.
  explicit SlowestCalls(size_t kept = 500) : kept_(kept) {}

  // Null if no whole call of the function was seen.
  const CallTree* Find(FunctionId function) const;

  void OnBegin(const Run& run) override { samples_muted_functions_ = run.samples_muted_functions; }
  void OnTrack(TrackId id, const Track& track) override;

 private:
  struct OpenCall {
    size_t first_inside;  // In `ended`.
    uint64_t order;
  };
  struct TrackCalls {
    std::string thread;
    uint64_t begun = 0;
    std::vector<OpenCall> open;
    std::vector<KeptCall> ended;  // Inside the open ones.
  };

  void OnSpanBegin(Span& span, const Span* parent) override;
  void OnSpanEnd(const Span& span, const Span* parent) override;
  void Thin(std::vector<KeptCall>& calls, size_t first) const;

  size_t kept_;
  bool samples_muted_functions_ = false;
  std::vector<TrackCalls> tracks_;
  std::unordered_map<FunctionId, CallTree> slowest_;
};

}  // namespace bg
