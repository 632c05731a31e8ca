#include "userspace/plan/placement/return_probes.h"

#include <algorithm>

namespace bg {
namespace {

bool KeepsControl(const Instruction& instruction) {
  return !instruction.is_call() && !instruction.leaves && !instruction.is_retpoline &&
         (!instruction.may_linger || instruction.is_padding);
}

bool LeavesReturnAddressAlone(const Binary& binary, const Body& body) {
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
    if (depth && body.Next(i) && !instruction.is_padding && instruction.has_constant_growth()) {
      expected = *depth + instruction.stack_growth;
    }
  }
  return true;
}

}  // namespace

bool MayHaveReturnProbe(const Binary& binary, const Body& body, ReturnProbes policy) {
  if (policy == ReturnProbes::kNever || !body.problem.empty() || body.runs_off_end ||
      !body.landing_pads.empty()) {
    return false;
  }
  return (policy == ReturnProbes::kWherePossible || body.loops.empty()) &&
         std::ranges::all_of(body.code, KeepsControl) && LeavesReturnAddressAlone(binary, body);
}

bool IsStandby(const ProbePlan& plan, const Site& site) {
  return site.kind != SiteKind::kReturn && site.go_event == GoEvent::kNone &&
         std::ranges::all_of(site.actions, [&](const Action& action) {
           return action.kind == ActionKind::kExit &&
                  plan.functions[action.function].exit == ExitMethod::kReturnProbe;
         });
}

}  // namespace bg
