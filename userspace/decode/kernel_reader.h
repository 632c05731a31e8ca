// Turns the records of -k and -K into kernel events, with names. It belongs to the reading thread.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "bpf/kernel_records.h"
#include "symbolizer/binary.h"
#include "symbolizer/kernel_symbols.h"
#include "userspace/decode/kernel_call_names.h"
#include "userspace/model/hit.h"

namespace bg {

// What these add to a target's time.
struct KernelCosts {
  Duration tracepoint{};  // Whether it records or not.
  Duration record{};
  Duration stack{};
  Duration snapshot{};
  Duration function_probe{};
};

class KernelReader {
 public:
  // Without `symbols`, there are no kernel stacks.
  KernelReader(Catalog& catalog, std::optional<KernelSymbols> symbols, const KernelCosts& costs);

  void Read(const bg_head& head, Bytes record, HitSink& sink);
  // Nothing for a class that has no one function.
  std::optional<FunctionId> FunctionOfClass(uint32_t kernel_class);

 private:
  struct Code {
    FunctionId function = 0;
    bool is_shown = false;  // In stacks.
    bool is_tracing = false;
    bool handles_uprobes = false;
  };

  const Code& CodeAt(Address address);
  // Returns whether the thread was at work for our own probes.
  bool ReadStack(const bg_kernel_record& record, Bytes frames);
  void Describe(const bg_kernel_record& record, Bytes rest, KernelEvent& event);

  Catalog& catalog_;
  KernelCallNames calls_;
  const std::optional<KernelSymbols> symbols_;
  const KernelCosts costs_;
  std::unordered_map<Address, Code> code_;
  std::vector<Value> values_;
  std::vector<FunctionId> stack_;
};

}  // namespace bg
