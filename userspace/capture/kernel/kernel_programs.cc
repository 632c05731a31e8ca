#include "userspace/capture/kernel/kernel_programs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "kernel.skel.h"
#include "userspace/process/perf_event.h"

namespace bg {

KernelPrograms::KernelPrograms(SharedMaps& maps) : maps_(maps) {}
KernelPrograms::~KernelPrograms() = default;

Result<std::unique_ptr<KernelPrograms>> KernelPrograms::Load(SharedMaps& maps) {
  std::unique_ptr<KernelPrograms> programs(new KernelPrograms(maps));
  BG_ASSIGN(programs->skeleton_, OpenSkeleton<kernel_bpf>());
  BG_TRY(maps.Load(programs->skeleton_->obj));
  BG_ASSIGN(programs->state_,
            MapMemory::Map(programs->state_fd(), sizeof(bg_kernel_shared), 0, true));
  return programs;
}

int KernelPrograms::state_fd() const { return bpf_map__fd(skeleton_->maps.kernel_shared); }

Result<KernelCosts> KernelPrograms::Attach() {
  const Duration bare = TimeOfSystemCall();
  const auto& programs = skeleton_->progs;
  // Whatever ends a span comes before what begins it.
  BG_TRY(AttachToCounters(programs.on_fault_end, PERF_COUNT_SW_PAGE_FAULTS_MIN, 1, 0));
  BG_TRY(AttachToCounters(programs.on_fault_end, PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1, 1));
  for (const bpf_program* program : {programs.on_bad_fault, programs.on_return, programs.on_waking,
                                     programs.on_switch, programs.on_fault, programs.on_call}) {
    if (!links_.emplace_back(bpf_program__attach(program))) {
      return FailBpf(errno, fmt::format("cannot attach to {}", bpf_program__section_name(program)));
    }
  }

  BG_TRY(maps_.AddProcess(getpid()));
  maps_.state().running = 1;
  const Duration recorded = TimeOfSystemCall();
  state().periods[SYS_getppid] = UINT32_MAX;
  const Duration left_out = TimeOfSystemCall();
  state().periods[SYS_getppid] = 1;
  maps_.state().running = 0;
  maps_.RemoveProcess(getpid());
  maps_.EmptyRings();

  // The others are too rare to time here, and scale with the cost of a record.
  const Duration record = std::max((recorded - bare) / 2, Duration(1));
  const KernelCosts costs{.tracepoint = std::clamp((left_out - bare) / 2, Duration(1), record),
                          .record = record,
                          .stack = 6 * record,
                          .snapshot = 10 * record,
                          .function_probe = record};
  state().record_ns = std::max(costs.record - costs.tracepoint, costs.record / 2).count();
  state().stack_ns = costs.stack.count();
  state().snapshot_ns = costs.snapshot.count();
  state().tracepoint_hits = 0;
  for (volatile __u64& spent : state().spent_ns) spent = 0;
  return costs;
}

// The median of some rounds, as an interrupt spoils one now and then.
Duration KernelPrograms::TimeOfSystemCall() {
  constexpr int kCalls = 200;
  std::array<Duration, 9> rounds{};
  for (Duration& round : rounds) {
    const Timestamp start = Now();
    for (int call = 0; call < kCalls; ++call) syscall(SYS_getppid);
    round = (Now() - start) / kCalls;
    maps_.EmptyRings();
  }
  std::sort(rounds.begin(), rounds.end());
  return rounds[rounds.size() / 2];
}

Status KernelPrograms::StartClocks(Duration period) {
  return AttachToCounters(skeleton_->progs.on_kernel_tick, PERF_COUNT_SW_CPU_CLOCK, period.count(),
                          0);
}

Status KernelPrograms::AttachToCounters(bpf_program* program, uint64_t counter, uint64_t period,
                                        uint64_t cookie) {
  perf_event_attr attributes{};
  attributes.config = counter;
  attributes.sample_period = period;
  attributes.disabled = 1;
  attributes.exclude_user = attributes.exclude_idle = counter == PERF_COUNT_SW_CPU_CLOCK ? 1 : 0;
  const bpf_perf_event_opts options{.sz = sizeof options, .bpf_cookie = cookie};
  for (int cpu = 0; cpu < libbpf_num_possible_cpus(); ++cpu) {
    Result<UniqueFd> event = OpenSoftwareEvent(attributes, kEveryTask, cpu);
    if (!event && event.error().code == ENODEV) continue;
    if (!event) return Failure(std::move(event.error()));
    if (!links_.emplace_back(
            bpf_program__attach_perf_event_opts(program, event->get(), &options))) {
      return FailBpf(errno, "cannot attach to a perf event");
    }
    event->Release();  // The link closes it.
  }
  return {};
}

}  // namespace bg
