// The input is an .eh_frame section. It also serves as the stack that expressions read, and as an
// LSDA.
#include <algorithm>

#include "symbolizer/eh_frame.h"
#include "symbolizer/stack_copy.h"

namespace bg {
namespace {

constexpr Address kSectionAddress = 0x10000;

void CheckRule(const FrameRules& rules, const RegisterRule& rule, const StackCopy& stack) {
  using Kind = RegisterRule::Kind;
  if (rule.kind == Kind::kInRegister) BG_CHECK(rule.base < Registers::kCount);
  if (rule.kind == Kind::kIsExpression || rule.kind == Kind::kSavedAtExpression) {
    BG_CHECK(rule.value >= 0 && rule.value + rule.length <= std::ssize(rules.section));
    EvaluateDwarfExpression(rules.ExpressionOf(rule), stack.start, stack.registers, stack);
  }
}

void CheckTable(Bytes input) {
  const EhFrame table(input, kSectionAddress);
  BG_CHECK(std::ranges::is_sorted(table.fdes(), {}, &EhFrame::Fde::start));
  const StackCopy stack{.bytes = input};
  for (const EhFrame::Fde& fde : table.fdes()) {
    BG_CHECK(fde.size > 0 && table.Find(fde.start) != nullptr);
    table.LsdaOf(fde);
    for (const Address address : {fde.start, fde.start + fde.size / 2, fde.start + fde.size - 1}) {
      const std::optional<FrameRules> rules = table.RulesAt(address);
      if (!rules) continue;
      BG_CHECK(!rules->IsFunctionEntry() || rules->StackDepth() == 0);
      CheckRule(*rules, rules->cfa, stack);
      for (const RegisterRule& rule : rules->registers) CheckRule(*rules, rule, stack);
    }
  }
  EhFrame::FindFromHeader(input, kSectionAddress);
  ParseLandingPads(input, kSectionAddress, 0x1000);
  EvaluateDwarfExpression(input, std::nullopt, stack.registers, stack);
}

}  // namespace
}  // namespace bg

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  bg::CheckTable({data, size});
  return 0;
}
