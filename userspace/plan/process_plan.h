// Plans the files of one process together: what one file does limits the probes of the others.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "symbolizer/address_space.h"
#include "userspace/plan/selection/function_names.h"
#include "userspace/plan/selection/selection.h"

namespace bg {

struct MappedFile {
  std::shared_ptr<const Binary> binary;
  FileRole role = FileRole::kProgram;
  std::set<Address> refused;  // Instructions that the kernel would not probe.
  // If set, only these of the selected functions are planned. In order of address.
  std::optional<std::vector<const Symbol*>> only;
};

struct ProcessCode {
  std::vector<MappedFile> files;        // The program first.
  std::vector<std::string> unreadable;  // A sentence for each file that could not be opened.
  bool has_generated_code = false;      // Some of its anonymous memory is executable.
  bool has_shadow_stack = false;
  bool has_main_thread = true;
  bool may_probe_calls = true;  // See shadow_stack.h.
};

// Fails if the process is gone, or its program is not one that can be traced.
Result<ProcessCode> ReadProcessCode(Pid pid, BinaryCache& cache);

// `options`, less what this process rules out.
PlanOptions Restricted(PlanOptions options, const ProcessCode& code);

struct FilePlan {
  std::shared_ptr<const Binary> binary;
  std::string_view problem;  // Why the whole file is left alone.
  std::shared_ptr<const FunctionNames> names;
  Plan plan;
  SymbolNames escaping_exports;
  // Selected functions that were left to be planned when they are needed, in order of address. It
  // stays as it is when some of them have been. Null if there are none.
  std::shared_ptr<const std::vector<const Symbol*>> deferred;

  // The first of each function's names is the one that is shown.
  std::vector<std::string> NamesOf(uint32_t function) const;
  std::string NameOf(uint32_t function) const { return NamesOf(function)[0]; }
};

// One plan for each of `files`. `neighbours` are the process's files that have a plan already.
std::vector<FilePlan> PlanFiles(std::span<const MappedFile> files,
                                std::span<const FilePlan* const> neighbours,
                                const Selection& selection, const PlanOptions& options);

}  // namespace bg
