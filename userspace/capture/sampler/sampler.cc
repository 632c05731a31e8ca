#include "userspace/capture/sampler/sampler.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "bpf/sample_records.h"
#include "sampler.skel.h"
#include "userspace/base/cpu_time.h"
#include "userspace/capture/session/optional_instrument.h"
#include "userspace/decode/sample_reader.h"
#include "userspace/process/perf_event.h"

namespace bg {
namespace {

// A process that lives this long has its files opened in time, however busy the reading thread is.
constexpr auto kJournalPeriod = std::chrono::milliseconds(25);
constexpr auto kSampleFlushInterval = std::chrono::seconds(1);
// Samples may come faster than they are named, and the session has other things to do.
constexpr auto kLongestDrain = std::chrono::milliseconds(100);
// Where there are very many threads, sweeps are spaced out to take this share of a CPU at most.
constexpr int kSweepShareDivisor = 10;

// The usual ring holds a few seconds of samples, as naming the first of a large binary is slow.
// The smallest holds the largest sample.
uint64_t SampleRingSize(const SamplerOptions& options, uint64_t cpus) {
  constexpr uint64_t kMegabyte = 1 << 20;
  constexpr uint64_t kRoomPerSample = 32 << 10;
  constexpr uint64_t kLargest = 1024 * kMegabyte;
  const uint64_t usual =
      std::clamp(cpus * options.frequency * kRoomPerSample, 8 * kMegabyte, 64 * kMegabyte);
  const uint64_t asked =
      options.buffer_size ? cpus * std::min(*options.buffer_size, kLargest) : usual;
  return std::bit_ceil(std::clamp(asked, kMegabyte / 2, kLargest));
}

class Sampler : public Instrument {
 public:
  explicit Sampler(const SamplerOptions& options)
      : options_(options), period_(Duration(std::chrono::seconds(1)) / options.frequency) {}

  Status Load(const SessionParts& parts, Run& run) override {
    run.sample_period = period_;
    cpus_ = libbpf_num_possible_cpus();
    BG_TRY(LoadPrograms(parts.maps));
    state().between_windows = options_.between_windows ? 1 : 0;
    BG_ASSIGN(MappingFeed feed, MappingFeed::Open(cpus_));
    journal_ = std::make_unique<ProcessJournal>(std::move(feed), parts.binaries);
    reader_ = std::make_unique<SampleReader>(*journal_, parts.binaries, parts.catalog, period_,
                                             options_.dwarf_limit);
    return parts.target.all ? journal_->FollowNewcomers() : Status();
  }

  // The journal has heard of a fork or an exec itself, and then only opens the new files.
  Status OnProcess(const ProcessChange& change) override {
    return change.kind == ProcessChange::Kind::kGone ? Status() : journal_->Follow(change.pid);
  }

  Status Start() override {
    for (int cpu = 0; cpu < cpus_; ++cpu) BG_TRY(StartClock(cpu));
    if (!options_.off_cpu) return {};
    sweep_.reset(bpf_program__attach_iter(skeleton_->progs.sweep, nullptr));
    if (!sweep_) return FailBpf(errno, "cannot look at blocked threads");
    next_sweep_ = (swept_at_ = Now()) + period_;
    return {};
  }

  Timestamp OnTick() override {
    if (Now() >= next_sweep_) Sweep();
    journal_->Collect();
    return std::min(next_sweep_, Now() + kJournalPeriod);
  }

  void Stop() override {
    clocks_.clear();
    sweep_.reset();
    next_sweep_ = Timestamp::max();
  }

  bool Reads(uint8_t /*kind*/) const override { return false; }
  void Read(const bg_head& /*head*/, Bytes /*record*/, HitSink& /*sink*/) override {}

  void Drain(EventSink& sink, bool is_last) override {
    const Timestamp now = Now();
    Ring::State state = ring_.Peek();
    for (; state == Ring::State::kReady && (is_last || Now() - now < kLongestDrain);
         state = ring_.Peek()) {
      reader_->Read(ring_.front(), sink);
      ring_.Pop();
    }
    const bool has_caught_up = state == Ring::State::kEmpty;
    if (has_caught_up) reader_->OnCaughtUp(now);
    if (!is_last && now - flushed_at_ < kSampleFlushInterval) return;
    flushed_at_ = now;
    ReportLosses(sink);
    if (is_last) return reader_->Finish(sink);
    reader_->Flush(sink);
    if (has_caught_up) reader_->ForgetEnded(sink);
  }

  void AddTo(Progress& progress) const override { progress.lost_events += reported_losses_; }

 private:
  Status LoadPrograms(const SharedMaps& maps) {
    BG_ASSIGN(skeleton_, OpenSkeleton<sampler_bpf>());
    const uint64_t size = SampleRingSize(options_, cpus_);
    bpf_map__set_max_entries(skeleton_->maps.samples, size);
    bpf_map__set_max_entries(skeleton_->maps.drafts, cpus_ + 1);
    bpf_program__set_autoload(skeleton_->progs.sweep, options_.off_cpu);
    BG_TRY(maps.Load(skeleton_->obj));
    BG_ASSIGN(state_, MapMemory::Map(bpf_map__fd(skeleton_->maps.sampler_state),
                                     sizeof(bg_sampler_state), 0, true));
    UniqueFd ring(::fcntl(bpf_map__fd(skeleton_->maps.samples), F_DUPFD_CLOEXEC, 0));
    BG_ASSIGN(ring_, Ring::Open(std::move(ring), size));
    return {};
  }

  // A clock for each CPU, not each thread: a thread's own would never tick for a process that runs
  // for less than a period.
  Status StartClock(int cpu) {
    perf_event_attr attributes{};
    attributes.config = PERF_COUNT_SW_CPU_CLOCK;
    attributes.sample_period = period_.count();
    attributes.disabled = attributes.exclude_idle = 1;
    Result<UniqueFd> clock = OpenSoftwareEvent(attributes, kEveryTask, cpu);
    if (!clock) return clock.error().code == ENODEV ? Status() : Failure(std::move(clock.error()));
    bpf_link* link = bpf_program__attach_perf_event(skeleton_->progs.on_tick, clock->get());
    if (!link) return FailBpf(errno, "cannot attach to a CPU's clock");
    clock->Release();  // The link closes it.
    clocks_.emplace_back(link);
    return {};
  }

  // Reading the iterator runs the program for each task. It writes to the ring, and nothing here.
  void Sweep() {
    const Timestamp now = Now();
    const Duration cpu_before = CpuTime();
    state().sweep_span = (now - std::exchange(swept_at_, now)).count();
    const UniqueFd iterator(bpf_iter_create(bpf_link__fd(sweep_.get())));
    char nothing = 0;
    if (!iterator || ::read(iterator.get(), &nothing, 1) < 0) {
      __atomic_add_fetch(&state().lost_samples, 1, __ATOMIC_RELAXED);
    }
    const Duration rest = (CpuTime() - cpu_before) * kSweepShareDivisor;
    next_sweep_ = std::max(next_sweep_ + period_, now + std::max(rest, period_ / 2));
  }

  void ReportLosses(EventSink& sink) {
    const uint64_t lost = state().lost_samples;
    if (lost == reported_losses_) return;
    sink.OnNotice({Anomaly::kLostSamples, Now(), lost - reported_losses_});
    reported_losses_ = lost;
  }

  volatile bg_sampler_state& state() const { return *state_.as<volatile bg_sampler_state>(); }

  const SamplerOptions options_;
  const Duration period_;
  int cpus_ = 0;
  Skeleton<sampler_bpf> skeleton_;
  MapMemory state_;
  std::unique_ptr<ProcessJournal> journal_;

  // The control thread's.
  std::vector<BpfLink> clocks_;
  BpfLink sweep_;
  Timestamp swept_at_;
  Timestamp next_sweep_ = Timestamp::max();

  // The reading thread's.
  Ring ring_;
  std::unique_ptr<SampleReader> reader_;
  Timestamp flushed_at_;
  uint64_t reported_losses_ = 0;
};

}  // namespace

std::unique_ptr<Instrument> MakeSampler(const SamplerOptions& options) {
  BG_CHECK(options.frequency >= 1 && options.frequency <= kMaxSampleFrequency);
  auto sampler = std::make_unique<Sampler>(options);
  return options.between_windows ? MakeOptional(std::move(sampler)) : std::move(sampler);
}

}  // namespace bg
