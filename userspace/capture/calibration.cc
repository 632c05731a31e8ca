#include "userspace/capture/calibration.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>

#include "symbolizer/address_space.h"

extern "C" {
void bg_unprobed_stub();
void bg_emulated_stub();
void bg_stepped_stub();
void bg_returning_stub();
}

asm(R"(
  .macro bg_stub name, first
  .type \name, @function
  \name:
  .cfi_startproc
  \first
  push %rbp
  .cfi_adjust_cfa_offset 8
  pop %rbp
  .cfi_adjust_cfa_offset -8
  ret
  .cfi_endproc
  .size \name, . - \name
  .endm
  .pushsection .text
  bg_stub bg_unprobed_stub
  bg_stub bg_emulated_stub
  bg_stub bg_stepped_stub, "mov %eax, %eax"
  bg_stub bg_returning_stub
  .popsection
  .purgem bg_stub
)");

namespace bg {
namespace {

using Stub = void (*)();

constexpr int kCalibrationRounds = 9;

long Preemptions() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

// The median, as an interrupt spoils a round now and then. A round in which we lost the CPU is
// tried again; our CPU time would not do, as on some machines it moves only with the tick.
Duration TimeOfCall(Stub stub, int calls, SharedMaps& maps) {
  constexpr int kMostTries = 4;
  std::array<Duration, kCalibrationRounds> rounds{};
  for (Duration& round : rounds) {
    for (int tries = 0; tries < kMostTries; ++tries) {
      const long preemptions = Preemptions();
      const Timestamp start = Now();
      for (int i = 0; i < calls; ++i) stub();
      round = (Now() - start) / calls;
      maps.EmptyRings();
      if (Preemptions() == preemptions) break;
    }
  }
  std::sort(rounds.begin(), rounds.end());
  return rounds[rounds.size() / 2];
}

ProbeCosts Measure(SharedMaps& maps, bool has_return_probe) {
  const Duration bare = TimeOfCall(bg_unprobed_stub, 1000, maps);
  const auto added = [&](Stub stub, int calls) {
    return std::max(TimeOfCall(stub, calls, maps) - bare, Duration(1));
  };
  ProbeCosts costs{.emulated = added(bg_emulated_stub, 600), .stepped = added(bg_stepped_stub, 60)};
  costs.return_probe = has_return_probe
                           ? std::max(added(bg_returning_stub, 300) - costs.emulated, Duration(1))
                           : costs.emulated;
  return costs;
}

}  // namespace

Result<ProbeCosts> Calibrate(SharedMaps& maps, ProbePrograms& programs) {
  BG_ASSIGN(const std::vector<Mapping> mappings, ReadCodeMappings(getpid()));
  const auto offset_of = [&](Stub stub) {
    const auto address = reinterpret_cast<Address>(stub);
    const auto mapping = std::find_if(mappings.begin(), mappings.end(),
                                      [&](const Mapping& each) { return address < each.end; });
    BG_CHECK(mapping != mappings.end());
    return FileOffset{static_cast<uint64_t>(mapping->offset) + address - mapping->start};
  };
  const UniqueFd program(open("/proc/self/exe", O_PATH | O_CLOEXEC));
  constexpr size_t kSites = 4;
  BG_ASSIGN(const SiteId first, programs.ReserveSites(kSites));
  for (const SiteId entry : {first, first + 2}) programs.site(entry).flags = BG_SITE_ENTERS;
  const std::array<ProbePrograms::Probe, kSites> probes{
      {{offset_of(bg_emulated_stub), first},
       {offset_of(bg_stepped_stub), first + 1},
       {offset_of(bg_returning_stub), first + 2},
       {offset_of(bg_returning_stub), first + 3}}};
  BG_ASSIGN(auto entries,
            programs.Attach(program.get(), std::span(probes).first(3), false, getpid()));
  // A seccomp filter may kill us for a uretprobe's system call.
  std::unique_ptr<ProbeLink> returns;
  if (prctl(PR_GET_SECCOMP) == 0) {
    BG_ASSIGN(returns, programs.Attach(program.get(), std::span(probes).last(1), true, getpid()));
  }

  BG_TRY(maps.AddProcess(getpid()));
  maps.SetProbed(getpid(), false, false);
  maps.state().running = 1;
  const ProbeCosts costs = Measure(maps, returns != nullptr);
  maps.state().running = 0;
  maps.RemoveProcess(getpid());
  maps.EmptyRings();
  programs.closer().Close(std::move(entries));
  programs.closer().Close(std::move(returns));
  programs.FreeSites(first, kSites);
  return costs;
}

}  // namespace bg
