// A loader calls an empty function for debuggers to stop in. Its calls are probed rather than the
// function: a debugger would take our breakpoint there for the original byte, and write it back
// after we have gone, which kills the process at its next dlopen.
#include "userspace/plan/placement/loader_hook.h"

#include <algorithm>

#include "userspace/plan/code/call_graph.h"

namespace bg {

std::vector<FileOffset> LoaderHooksOf(const Binary& binary, bool may_probe_calls) {
  constexpr std::string_view kHook = "_dl_debug_state";
  if (!binary.name().starts_with("ld-")) return {};
  const auto hook = std::ranges::find_if(binary.symbols(), [&](const Symbol& symbol) {
    return symbol.name == kHook || std::ranges::find(symbol.aliases, kHook) != symbol.aliases.end();
  });
  if (hook == binary.symbols().end()) return {};

  std::vector<FileOffset> offsets;
  const auto add = [&](const Instruction& instruction) {
    const auto offset = binary.OffsetOf(instruction.address);
    if (offset && instruction.probing != Probing::kNever) offsets.push_back(*offset);
  };
  const Symbol* const symbol = &*hook;
  CallGraph graph(binary, {&symbol, 1});
  if (may_probe_calls) {
    for (const CallSite& site : graph.CallersOf(*symbol)) add(site.instruction());
  }
  const Body& body = graph.BodyOf(*symbol);
  if (offsets.empty() && body.problem.empty()) add(body.code[body.entry]);
  return offsets;
}

}  // namespace bg
