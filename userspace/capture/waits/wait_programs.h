// The programs and maps of bpf/waits.bpf.c, with what it takes to name the stacks that they send.
#pragma once

#include "userspace/capture/sampler/cpu_clocks.h"
#include "userspace/capture/session/instrument.h"
#include "userspace/decode/waits/wait_reader.h"

struct waits_bpf;

namespace bg {

class WaitPrograms final : public WaitSiteMap {
 public:
  struct Options {
    bool is_dump = false;  // Only the sweep and the clocks are loaded.
    bool has_clocks = true;
    std::optional<uint64_t> dwarf_limit;  // As for FrameNamer.
  };

  static Result<std::unique_ptr<WaitPrograms>> Load(const SessionParts& parts,
                                                    const Options& options);
  ~WaitPrograms() override;

  Status AttachTracepoints();
  void SetStep(Duration step);
  Status Sweep(bg_sweep_purpose purpose);
  void Detach();

  std::optional<bg_wait_site> Find(uint64_t key) const override;
  void Replace(uint64_t key, const bg_wait_site& site) override;

  volatile bg_wait_state& state() const { return *state_.as<volatile bg_wait_state>(); }
  Ring& ring() { return ring_; }
  ProcessJournal& journal() { return *journal_; }
  StackReader& stacks() { return *stacks_; }

 private:
  WaitPrograms();
  Status LoadObject(const SharedMaps& maps, const Options& options);

  Skeleton<waits_bpf> skeleton_;
  MapMemory state_;
  Ring ring_;
  CpuClocks clocks_;
  std::vector<BpfLink> links_;
  std::unique_ptr<ProcessJournal> journal_;
  std::unique_ptr<StackReader> stacks_;
};

}  // namespace bg
