#include <algorithm>
#include <unordered_set>

#include "userspace/plan/code/body.h"

namespace bg {
namespace {

std::unordered_set<Body*> Overlapping(std::span<Body* const> bodies) {
  struct Part {
    Address start = 0;
    Address end = 0;
    Body* body = nullptr;
  };
  std::vector<Part> parts;
  for (Body* body : bodies) {
    const auto add = [&](const Symbol* symbol) {
      parts.push_back({symbol->address, symbol->address + symbol->size, body});
    };
    add(body->symbol);
    std::for_each(body->cold_parts.begin(), body->cold_parts.end(), add);
  }
  std::ranges::sort(parts, {}, &Part::start);
  std::unordered_set<Body*> overlapping;
  Part furthest;
  for (const Part& part : parts) {
    if (part.start < furthest.end) overlapping.insert({furthest.body, part.body});
    if (part.end > furthest.end) furthest = part;
  }
  return overlapping;
}

}  // namespace

void BanProbesInsideInstructions(std::span<Body* const> bodies) {
  std::vector<Instruction*> code;
  for (Body* body : Overlapping(bodies)) {
    for (Instruction& instruction : body->code) code.push_back(&instruction);
  }
  std::ranges::sort(code, {}, &Instruction::address);
  CodeAddress reach = 0;  // Of the instructions that start earlier.
  for (size_t i = 1; i < code.size(); ++i) {
    if (code[i]->address != code[i - 1]->address) reach = std::max(reach, code[i - 1]->end());
    if (code[i]->address < reach) code[i]->probing = Probing::kNever;
  }
}

}  // namespace bg
