#include "userspace/plan/code/computed_imports.h"

#include <algorithm>
#include <optional>
#include <set>

#include "userspace/plan/code/data_flow.h"

namespace bg {
namespace {

// Bounds the time and the memory that one function takes.
constexpr size_t kMostKnownPlaces = 48;
constexpr size_t kMostVisitsOfInstruction = 16;

struct KnownValue {
  uint64_t number = 0;
  bool is_loaded = false;  // The value is what the memory at `number` holds.

  bool operator==(const KnownValue&) const = default;
};

// A register, or the word at an offset from the stack pointer or the frame pointer.
struct Storage {
  uint8_t base = 0;
  std::optional<int64_t> offset;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const Storage&) const = default;
};

class KnownValues {
 public:
  std::optional<KnownValue> Read(const Operand& operand) const {
    if (const auto storage = StorageOf(operand)) return At(*storage);
    uint64_t sum = operand.constant;
    for (const std::optional<uint8_t> part : {operand.base, operand.index}) {
      const auto value = part ? At({*part}) : KnownValue();
      if (!value || value->is_loaded) return std::nullopt;
      sum += value->number;
    }
    return KnownValue{sum, operand.is_memory};
  }

  void Apply(const DataFlow& flow) {
    const auto value = flow.source ? Read(*flow.source) : std::nullopt;
    const auto storage = flow.destination ? StorageOf(*flow.destination) : std::nullopt;
    std::erase_if(values_, [&](const auto& entry) {
      const Storage& each = entry.first;
      const bool overlaps = storage && storage->offset && each.offset &&
                            each.base == storage->base && *each.offset > *storage->offset - 8 &&
                            *each.offset < *storage->offset + flow.size;
      return overlaps || (flow.changed_registers >> each.base & 1) != 0;
    });
    if (storage && value && values_.size() < kMostKnownPlaces) values_[*storage] = *value;
  }

  // Keeps what the other knows too. Returns whether anything was dropped.
  bool Meet(const KnownValues& other) {
    return std::erase_if(values_, [&](const auto& entry) {
             return other.At(entry.first) != entry.second;
           }) > 0;
  }

 private:
  static std::optional<Storage> StorageOf(const Operand& operand) {
    if (!operand.base || operand.index) return std::nullopt;
    if (!operand.is_memory)
      return operand.constant == 0 ? std::optional(Storage{*operand.base}) : std::nullopt;
    if (!MayPointAtFrame(*operand.base)) return std::nullopt;
    return Storage{*operand.base, static_cast<int64_t>(operand.constant)};
  }

  std::optional<KnownValue> At(const Storage& storage) const {
    const auto found = values_.find(storage);
    return found != values_.end() ? std::optional(found->second) : std::nullopt;
  }

  std::map<Storage, KnownValue> values_;
};

class ImportSearch {
 public:
  ImportSearch(const Binary& binary, const Body& body) : binary_(binary), body_(body) {
    for (Index i = 0; i < body.code.size(); ++i) {
      if (body.code[i].has_unseen_entry) unseen_entries_.push_back(i);
    }
  }

  std::map<Index, std::string_view> Run() && {
    Reach(body_.entry, {});
    size_t visits_left = kMostVisitsOfInstruction * body_.code.size();
    while (!pending_.empty()) {
      const Index start = pending_.extract(pending_.begin()).value();
      const size_t visits = FollowFrom(start);
      if (visits > visits_left) return {};
      visits_left -= visits;
    }
    std::erase_if(imports_, [](const auto& entry) { return entry.second.empty(); });
    return std::move(imports_);
  }

 private:
  void Reach(Index index, const KnownValues& values) {
    const auto [known, is_new] = at_joins_.try_emplace(index, values);
    if (is_new || known->second.Meet(values)) pending_.insert(index);
  }

  // What holds at every switch, or after every call, holds wherever those may lead unseen.
  void ReachAll(std::span<const Index> targets, std::optional<KnownValues>& common,
                const KnownValues& values) {
    if (common && !common->Meet(values)) return;
    if (!common) common = values;
    for (const Index target : targets) Reach(target, *common);
  }

  // Goes on to the next join, and returns how many instructions that took.
  size_t FollowFrom(Index start) {
    KnownValues values = at_joins_[start];
    for (Index i = start;; ++i) {
      const Instruction& instruction = body_.code[i];
      const DataFlow flow = DataFlowAt(binary_, instruction);
      if (instruction.flow == Flow::kIndirectCall || instruction.flow == Flow::kIndirectJump) {
        const auto destination = flow.source ? values.Read(*flow.source) : std::nullopt;
        imports_[i] = destination ? ImportOf(*destination) : "";
      }
      values.Apply(flow);
      if (instruction.is_direct_jump() && !instruction.leaves)
        Reach(*body_.Find(instruction.target), values);
      if (instruction.is_switch) ReachAll(unseen_entries_, at_switches_, values);
      if (instruction.is_call()) ReachAll(body_.landing_pads, after_calls_, values);
      const std::optional<Index> next = body_.Next(i);
      if (next && body_.code[*next].is_join) Reach(*next, values);
      if (!next || body_.code[*next].is_join) return i + 1 - start;
    }
  }

  // A stub is run, and a slot is loaded.
  std::string_view ImportOf(const KnownValue& destination) const {
    const Symbol* symbol = binary_.SymbolAt(destination.number);
    const bool is_stub = symbol != nullptr && symbol->kind == SymbolKind::kPltStub;
    return is_stub != destination.is_loaded ? binary_.ImportAt(destination.number) : "";
  }

  const Binary& binary_;
  const Body& body_;
  std::vector<Index> unseen_entries_;
  std::map<Index, KnownValues> at_joins_;
  std::optional<KnownValues> at_switches_;
  std::optional<KnownValues> after_calls_;
  std::set<Index> pending_;
  std::map<Index, std::string_view> imports_;
};

}  // namespace

std::map<Index, std::string_view> ComputedImports(const Binary& binary, const Body& body) {
  const auto is_computed = [](const Instruction& each) {
    return (each.flow == Flow::kIndirectCall ||
            (each.flow == Flow::kIndirectJump && each.leaves)) &&
           each.target == 0;
  };
  if (std::ranges::none_of(body.code, is_computed)) return {};
  return ImportSearch(binary, body).Run();
}

}  // namespace bg
