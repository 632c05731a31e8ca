// How the budget hears of what the targets run.
#pragma once

#include <vector>

#include "symbolizer/unwinder.h"

namespace bg {

struct SeenStack {
  enum class Kind : uint8_t { kOnCpu, kOffCpu, kCall };
  struct Frame {
    uint64_t binary = 0;  // Its serial.
    Address address = 0;
  };

  Kind kind = Kind::kOnCpu;
  Timestamp time;
  Pid pid = 0;
  Duration span{};
  bool is_whole = false;
  std::vector<Frame> frames;  // Outermost first.

  void SetFrames(const UnwoundStack& stack) {
    is_whole = stack.complete;
    for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame) {
      if (frame->location)
        frames.push_back({frame->location->binary->serial(), frame->location->address});
    }
  }
};

class StackListener {
 public:
  virtual ~StackListener() = default;
  virtual void OnStack(SeenStack stack) = 0;
};

}  // namespace bg
