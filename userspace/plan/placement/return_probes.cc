#include "userspace/plan/placement/return_probes.h"

#include <algorithm>
#include <initializer_list>

#include "userspace/plan/code/known_functions.h"

namespace bg {
namespace {

// The kernel keeps 64 pending uretprobes a thread. This leaves room for signal handlers.
constexpr int kTallestCallTree = 8;

// The C and C++ runtimes offer all of these functions, and use them only when asked to.
bool OnlyProvidesHazards(std::string_view file) {
  for (const std::string_view prefix :
       {"libc.so", "libc-2.", "ld-linux", "ld-musl", "ld-2.", "libgcc_s.", "libpthread"}) {
    if (file.starts_with(prefix)) return true;
  }
  return false;
}

std::string_view FirstUsed(const Binary& binary, std::initializer_list<std::string_view> names) {
  const auto imports = binary.imports();
  for (const std::string_view name : names) {
    if (std::find(imports.begin(), imports.end(), name) != imports.end()) return name;
    if (binary.is_static() && binary.Defines(name)) return name;
  }
  return {};
}

}  // namespace

std::optional<std::string> ReturnProbeHazard(const Binary& binary) {
  const std::string file(binary.name());
  if (binary.is_go()) return file + " is Go, which moves its stacks";
  if (binary.is_static() && binary.is_stripped()) return file + " does not say what it uses";
  if (OnlyProvidesHazards(file)) return std::nullopt;
  // Handlers are unknown code: they may take a backtrace, throw, switch fibers, or run on a higher
  // stack, where the kernel takes the pending uretprobes for dead. So is cancellation at any point.
  // And a seccomp filter may kill the process for the system call that a uretprobe makes.
  const std::string_view used =
      FirstUsed(binary, {"sigaltstack", "sigaction", "signal", "__sysv_signal", "bsd_signal",
                         "sigset", "pthread_setcanceltype", "prctl", "seccomp_load"});
  if (used.empty()) return std::nullopt;
  return file + " uses " + std::string(used);
}

std::optional<int> ReturnProbeProof::Height(const Symbol& function, int depth) {
  if (policy_ == ReturnProbes::kNever || depth > kTallestCallTree) return std::nullopt;
  // A function counts as unsafe while it is being examined, which rules out recursion.
  const auto [known, is_new] = heights_.emplace(&function, std::nullopt);
  if (!is_new) return known->second;
  const std::optional<int> height = Examine(graph_.BodyOf(function), depth);
  return heights_[&function] = height;
}

std::optional<int> ReturnProbeProof::Examine(const Body& body, int depth) {
  const bool may_loop = policy_ == ReturnProbes::kWherePossible;
  if (!body.problem.empty() || body.runs_off_end || !body.landing_pads.empty() ||
      (!may_loop && !body.loops.empty())) {
    return std::nullopt;
  }
  int height = 1;
  for (const Instruction& instruction : body.code) {
    if (instruction.may_linger && !instruction.is_padding) return std::nullopt;
    if (!instruction.is_call() && !instruction.leaves) continue;
    const std::string_view name = DestinationName(graph_.binary(), instruction);
    if (name == "__stack_chk_fail") continue;
    if (IsPlainComputation(ImportedName(graph_.binary(), instruction))) continue;
    const bool is_direct = instruction.flow == Flow::kCall || instruction.is_direct_jump();
    const Symbol* callee = is_direct ? graph_.FunctionAt(instruction.target) : nullptr;
    const auto below = callee != nullptr ? Height(*callee, depth + 1) : std::nullopt;
    if (!below || *below >= kTallestCallTree) return std::nullopt;
    height = std::max(height, *below + 1);
  }
  return LeavesReturnAddressAlone(body) ? std::optional(height) : std::nullopt;
}

bool ReturnProbeProof::LeavesReturnAddressAlone(const Body& body) const {
  const Binary& binary = graph_.binary();
  constexpr int64_t kAny = -1;
  int64_t expected = kAny;
  for (Index i = 0; i < body.code.size(); ++i) {
    const Instruction& instruction = body.code[i];
    if (!binary.HasUnwindInfo(instruction.address)) return false;
    if (instruction.stack_growth == Instruction::kUnknownGrowth) return false;
    const std::optional<int64_t> depth = binary.StackDepthAt(instruction.address);
    // Hand-written code often has unwind information that is not true.
    if (depth && expected != kAny && *depth != expected) return false;
    if (MayTouchReturnAddress(binary.BytesAt(instruction.address), depth)) return false;
    expected = kAny;
    if (depth && body.Next(i) && !instruction.is_call() && !instruction.is_padding &&
        instruction.has_constant_growth()) {
      expected = *depth + instruction.stack_growth;
    }
  }
  return true;
}

}  // namespace bg
