// Goroutines that wait, recover and end, and the kernel events of their threads.
#include <gtest/gtest.h>

#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/stacks/stack_builder.h"
#include "userspace/model/go_waits.h"

namespace bg {
namespace {

using namespace std::chrono_literals;

// It has the functions "f" and "g", and a site for each GoEvent.
class GoProbes final : public ProbeSet, public CodeMap {
 public:
  enum : SiteId { kEnterF, kExitF, kEnterG, kPark, kStatus, kRecovery, kGoexit };

  GoProbes() {
    plan_.functions = {{.address = 'f'}, {.address = 'g'}};
    plan_.sites = {{.actions = {{ActionKind::kEnter, 0}}}, {.actions = {{ActionKind::kExit, 0}}},
                   {.actions = {{ActionKind::kEnter, 1}}}, {.go_event = GoEvent::kPark},
                   {.go_event = GoEvent::kStatusChange},   {.go_event = GoEvent::kRecovery},
                   {.go_event = GoEvent::kGoexit}};
    plan_.go_wait_reasons = {"", "sleep"};
  }

  const ProbePlan& plan() const override { return plan_; }
  SiteId first_site() const override { return 0; }
  FunctionId Intern(uint32_t function, Catalog& catalog) const override {
    return catalog.Intern(Function{function == 0 ? "f" : "g"});
  }
  const ReturnPlace& Describe(Pid /*pid*/, Address /*return_address*/) override { return place_; }

 private:
  ProbePlan plan_;
  ReturnPlace place_;
};

// Two threads. The calls of each stack are written as "name{ ... }microseconds", with ? for an end
// that was not seen and ! for an unwinding.
class Goroutines : public testing::Test, EventSink {
 protected:
  static constexpr uint64_t kUser = 0x1000;
  static constexpr uint64_t kSystem = 0x2000;
  static constexpr uint64_t kRunnable = 1;
  static constexpr uint64_t kRunning = 2;
  static constexpr uint64_t kWaiting = 4;
  static constexpr StackPoint kInF{kGoroutineTop - 100, kUser};
  static constexpr StackPoint kBelowF{kGoroutineTop - 200, kUser};
  static constexpr StackPoint kInRuntime{kGoroutineTop - 50, kSystem, false, true};

  Goroutines() {
    const auto probes = std::make_shared<GoProbes>();
    builder_.OnProbesAdded(probes, *probes, Coverage::kAll);
    for (const Pid tid : {1, 2}) builder_.OnThread(Head(0us, tid), {.pid = 1});
  }

  void Fire(Duration time, Pid tid, SiteId site, StackPoint at,
            const std::vector<uint64_t>& words = {}) {
    std::vector<Reading> readings;
    readings.reserve(words.size());
    for (const uint64_t word : words) readings.push_back({.has_word = true, .word = word});
    builder_.OnHit(Head(time, tid), {site, at, at.pointer, 0, readings});
  }

  void SetStatus(Duration time, Pid tid, uint64_t status) {
    Fire(time, tid, GoProbes::kStatus, kInRuntime, {kUser, status});
  }

  void CallKernel(Duration start, Duration end, Pid tid, uint64_t on_behalf_of) {
    builder_.OnKernel(
        Head(start, tid),
        {.function = catalog_.Intern(Function{.name = "sys", .kind = FunctionKind::kSystemCall}),
         .time = Timestamp(start),
         .at = kInRuntime,
         .on_behalf_of = on_behalf_of});
    builder_.OnKernel(Head(end, tid), {KernelEvent::Kind::kCallEnd, 0, Timestamp(end)});
  }

  std::string CallsOfGoroutine() {
    builder_.Finish({});
    return words_;
  }

 private:
  RecordHead Head(Duration time, Pid tid) { return {Timestamp(time), tid, sequences_[tid]++}; }

  void OnTrack(TrackId id, const Track& track) override {
    if (track.kind == StackKind::kThread) return;
    EXPECT_EQ(track_, std::nullopt) << "a second stack";
    track_ = id;
  }

  void OnEnter(const Enter& enter) override {
    if (enter.track != track_) return;
    words_ += catalog_.function(enter.function).name + "{";
    starts_.push_back(enter.time);
  }

  void OnExit(const Exit& exit) override {
    if (exit.track != track_) return;
    words_ += "}" + std::to_string((exit.time - starts_.back()) / 1us);
    words_ += exit.ending == Ending::kUnseen ? "? " : exit.ending == Ending::kUnwound ? "! " : " ";
    starts_.pop_back();
  }

  Catalog catalog_;
  std::optional<TrackId> track_;
  std::string words_;
  std::vector<Timestamp> starts_;
  std::map<Pid, uint32_t> sequences_;
  StackBuilder builder_{{}, catalog_, *this};
};

TEST_F(Goroutines, AWaitHasItsReasonAndIsSplitAtTheWakeUp) {
  Fire(10us, 1, GoProbes::kEnterF, kInF);
  Fire(11us, 1, GoProbes::kPark, kBelowF, {1});
  SetStatus(12us, 1, kWaiting);
  CallKernel(13us, 14us, 1, kUser);  // The thread has yet to let go of it.
  SetStatus(42us, 2, kRunnable);
  SetStatus(50us, 2, kRunning);
  Fire(55us, 2, GoProbes::kExitF, kInF);
  EXPECT_EQ(CallsOfGoroutine(), "f{[off-cpu]{[parked: sleep]{}30 [runnable]{}8 }38 }45 ");
}

TEST_F(Goroutines, APreemptionOnTheWayToAWaitKeepsItsReason) {
  Fire(10us, 1, GoProbes::kEnterF, kInF);
  Fire(11us, 1, GoProbes::kPark, kBelowF, {1});
  SetStatus(12us, 1, kRunnable);
  SetStatus(13us, 1, kRunning);
  SetStatus(14us, 1, kWaiting);
  SetStatus(20us, 1, kRunning);
  EXPECT_EQ(CallsOfGoroutine(),
            "f{[off-cpu]{[runnable]{}1 }1 [off-cpu]{[parked: sleep]{}6 }6 }10 ");
}

TEST_F(Goroutines, AReasonThatIsNotInTheTableIsLeftOut) {
  Fire(10us, 1, GoProbes::kEnterF, kInF);
  Fire(11us, 1, GoProbes::kPark, kBelowF, {200});
  SetStatus(12us, 1, kWaiting);
  SetStatus(20us, 1, kRunning);
  EXPECT_EQ(CallsOfGoroutine(), "f{[off-cpu]{[parked]{}8 }8 }10 ");
}

TEST_F(Goroutines, WithoutTheSchedulersProbesAWaitIsInferredFromItsThreads) {
  Fire(10us, 1, GoProbes::kEnterF, kInF);
  CallKernel(12us, 90us, 1, 0);
  CallKernel(91us, 92us, 2, 0);
  Fire(99us, 2, GoProbes::kExitF, kInF);
  EXPECT_EQ(CallsOfGoroutine(), "f{[off-cpu]{[parked]{}80? }80? }89 ");
}

TEST_F(Goroutines, OneThatHasMovedOnDoesNotWaitForWhatItsOldThreadDoes) {
  Fire(10us, 1, GoProbes::kEnterF, kInF);
  CallKernel(20us, 21us, 2, kUser);
  CallKernel(30us, 31us, 1, 0);
  Fire(40us, 2, GoProbes::kExitF, kInF);
  EXPECT_EQ(CallsOfGoroutine(), "f{sys{}1 }30 ");
}

TEST_F(Goroutines, ARecoveryUnwindsTheFramesBelowItAndGoexitTheRest) {
  constexpr uint64_t kTop = 0xc000002000;
  Fire(10us, 1, GoProbes::kEnterF, kInF);
  Fire(11us, 1, GoProbes::kEnterG, kBelowF);
  Fire(15us, 1, GoProbes::kRecovery, kInRuntime, {kUser, kTop - 192, kTop});
  Fire(20us, 1, GoProbes::kGoexit, kBelowF);
  EXPECT_EQ(CallsOfGoroutine(), "f{g{}4! }10! ");
}

TEST(GoWaits, AreAddedToTheSampledTimeOfAMutedCaller) {
  Catalog catalog;
  Aggregator aggregator(catalog);
  const FunctionId muted = catalog.Intern(Function{"muted"});
  aggregator.OnBegin({.sample_period = 1ms, .samples_muted_functions = true});
  aggregator.OnMuting({muted});
  aggregator.OnTrack(0, {.tid = 1});
  aggregator.OnEnter({.function = muted, .beginning = Beginning::kUnderWay});
  aggregator.OnEnter({.function = catalog.InternMarker(kOffCpuFrame, FunctionKind::kOffCpu)});
  aggregator.OnEnter({.function = InternParked(catalog, "sleep")});
  for (int i = 0; i < 3; ++i) aggregator.OnExit({.time = Timestamp(50ms)});
  const std::vector<SampledFrame> frames = {{muted}};
  aggregator.OnSample({0, Timestamp(80ms), frames, 30ms});
  const Measures measures = aggregator.Snapshot().nodes[1].measures;
  EXPECT_EQ(measures.total, 80ms);
  EXPECT_EQ(measures.self, 30ms);
  EXPECT_EQ(measures.off_cpu, 50ms);
}

}  // namespace
}  // namespace bg
