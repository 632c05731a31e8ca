#include <gtest/gtest.h>

#include "userspace/analysis/stacks/stack_builder.h"

namespace bg {
namespace {

using namespace std::chrono_literals;
using Step = KernelEvent::Kind;

// One thread, whose calls are written as "name*weight{ ... }microseconds", with ? for a return
// that was not seen.
class KernelFrames : public testing::Test, EventSink {
 protected:
  KernelFrames() { builder_.OnThread({{}, 1, sequence_++}, {.pid = 1, .stack_high = 0x9000}); }

  FunctionId Id(const std::string& name) {
    return catalog_.Intern(Function{.name = name, .kind = FunctionKind::kKernel});
  }

  void At(Duration time, KernelEvent event) {
    event.time = Timestamp(time);
    if (event.kind == Step::kCallBegin) event.at = StackPoint{0x8000};
    builder_.OnKernel({event.time, 1, sequence_++}, event);
  }

  void Lose() { ++sequence_; }

  std::string Words() {
    builder_.Finish({});
    return words_;
  }

 private:
  void OnEnter(const Enter& enter) override {
    words_ += catalog_.function(enter.function).name;
    if (enter.weight != 1) words_ += "*" + std::to_string(static_cast<int>(enter.weight));
    words_ += "{";
    starts_.push_back(enter.time);
  }

  void OnExit(const Exit& exit) override {
    words_ += "}" + std::to_string((exit.time - starts_.back()) / 1us);
    words_ += exit.ending == Ending::kUnseen ? "? " : " ";
    starts_.pop_back();
  }

  Catalog catalog_;
  std::string words_;
  std::vector<Timestamp> starts_;
  uint32_t sequence_ = 0;
  StackBuilder builder_{{.overhead_percent = 5}, catalog_, *this};
};

TEST_F(KernelFrames, TimeOffTheCpuIsSplitAtTheWakeUp) {
  const std::vector stack{Id("ksys_read"), Id("vfs_read"), Id("pipe_read")};
  At(10us, {Step::kCallBegin, Id("read")});
  At(11us, {Step::kFunctionBegin, Id("vfs_read")});
  At(12us, {.kind = Step::kBlocked, .stack = stack});
  At(50us, {.kind = Step::kResumed, .since = Timestamp(42us)});
  At(51us, {Step::kFunctionEnd, Id("vfs_read")});
  At(52us, {Step::kCallEnd});
  EXPECT_EQ(
      Words(),
      "read{vfs_read{[off-cpu]{[blocked]{pipe_read{}30 }30 [waiting for a CPU]{}8 }38 }40 }42 ");
}

TEST_F(KernelFrames, AFunctionWhoseReturnWasMissedIsNotTheParentOfTheNext) {
  At(1us, {Step::kCallBegin, Id("call")});
  At(2us, {.kind = Step::kFunctionBegin, .function = Id("a"), .kernel_position = 100});
  At(3us, {.kind = Step::kFunctionBegin, .function = Id("b"), .kernel_position = 200});
  At(4us, {Step::kFunctionEnd, Id("never entered")});
  At(5us, {Step::kCallEnd});
  EXPECT_EQ(Words(), "call{a{}1? b{}2? }4 ");
}

TEST_F(KernelFrames, WhatIsLeftOfACallAfterAGapIsDropped) {
  At(1us, {Step::kCallBegin, Id("first")});
  Lose();
  At(5us, {Step::kFunctionBegin, Id("orphan")});
  At(6us, {Step::kCallEnd});
  At(7us, {Step::kCallBegin, Id("second")});
  At(8us, {Step::kCallEnd});
  const std::string words = Words();
  EXPECT_TRUE(words.starts_with("first{}0? [gap]{second{}1 }")) << words;
}

TEST_F(KernelFrames, ADrawnCallKeepsItsWeightUnlessItIsSlow) {
  for (const Duration length : {10us, 2000us}) {
    At(length, {.kind = Step::kCallBegin, .function = Id("poll"), .weight = 7});
    At(length + 5us, {.kind = Step::kInterrupted, .since = Timestamp(length + 2us)});
    At(2 * length, {Step::kCallEnd});
  }
  EXPECT_EQ(Words(), "poll*7{[interrupt]*7{}3 }10 poll{[interrupt]{}3 }2000 ");
}

}  // namespace
}  // namespace bg
