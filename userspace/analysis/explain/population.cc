#include "userspace/analysis/explain/population.h"

namespace bg {

void CallSums::Add(const SlowCall& call) {
  ++count;
  ++single_calls;
  AddCapped(total, call.duration);
  for (const CallPart& part : call.parts) parts.Add(part.what);
  for (const auto& [function, calls] : call.callees) callees[function] += calls;
  if (call.values.empty()) return;
  if (values.size() < kMostValueLists) return values.push_back(call.values);
  const uint64_t place = std::uniform_int_distribution<uint64_t>(0, single_calls - 1)(random);
  if (place < values.size()) values[place] = call.values;
}

}  // namespace bg
