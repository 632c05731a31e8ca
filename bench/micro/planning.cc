// Planning and symbol look-up, on this program's own file.
#include <benchmark/benchmark.h>

#include <random>

#include "userspace/plan/process_plan.h"

namespace bg {
namespace {

std::shared_ptr<const Binary> OwnBinary() { return Binary::Open("/proc/self/exe").value(); }

void Planning(benchmark::State& state) {
  const std::vector<MappedFile> files = {{OwnBinary()}};
  size_t functions = 0;
  for ([[maybe_unused]] auto lap : state)
    functions += PlanFiles(files, {}, {}, {})[0].plan.origins.size();
  state.SetItemsProcessed(functions);
}
BENCHMARK(Planning)->Unit(benchmark::kMillisecond);

void SymbolLookUp(benchmark::State& state) {
  const auto binary = OwnBinary();
  std::minstd_rand random(1);
  std::uniform_int_distribution<Address> address(binary->symbols().front().address,
                                                 binary->symbols().back().address);
  for ([[maybe_unused]] auto lap : state)
    benchmark::DoNotOptimize(binary->SymbolAt(address(random)));
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(SymbolLookUp);

}  // namespace
}  // namespace bg
