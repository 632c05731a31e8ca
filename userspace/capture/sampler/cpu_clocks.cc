#include "userspace/capture/sampler/cpu_clocks.h"

#include <sys/ioctl.h>

#include "userspace/process/perf_event.h"

namespace bg {

Result<CpuClocks> CpuClocks::Open(bpf_program* program) {
  perf_event_attr attributes{};
  attributes.config = PERF_COUNT_SW_CPU_CLOCK;
  attributes.sample_period = Duration(std::chrono::seconds(1)).count();
  attributes.disabled = attributes.exclude_idle = 1;
  CpuClocks opened;
  for (int cpu = 0; cpu < libbpf_num_possible_cpus(); ++cpu) {
    Result<UniqueFd> clock = OpenSoftwareEvent(attributes, kEveryTask, cpu);
    if (!clock && clock.error().code == ENODEV) continue;
    if (!clock) return Failure(std::move(clock.error()));
    bpf_link* link = bpf_program__attach_perf_event(program, clock->get());
    if (!link) return FailBpf(errno, "cannot attach to a CPU's clock");
    ioctl(clock->get(), PERF_EVENT_IOC_DISABLE, 0);
    opened.clocks_.push_back({BpfLink(link), clock->Release()});
  }
  return opened;
}

void CpuClocks::SetPeriod(Duration period) const {
  for (const Clock& clock : clocks_) {
    uint64_t nanoseconds = period.count();
    if (nanoseconds > 0) ioctl(clock.fd, PERF_EVENT_IOC_PERIOD, &nanoseconds);
    ioctl(clock.fd, nanoseconds > 0 ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
  }
}

}  // namespace bg
