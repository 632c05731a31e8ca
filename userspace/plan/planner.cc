// Each function gets the cheapest entry and the cheapest safe exit.
//
// An entry is probed in the function's first block or, if only a stepped probe would do there and
// every caller is known, at its calls. An exit is seen inside the function, by a uretprobe, or at
// the next hit in its caller. Functions joined by tail calls share one slot and end together, so a
// function is decided after those that jump to it.
#include "userspace/plan/planner.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "userspace/plan/clones.h"
#include "userspace/plan/continuations.h"
#include "userspace/plan/eligibility.h"
#include "userspace/plan/fetch_plan.h"
#include "userspace/plan/known_functions.h"
#include "userspace/plan/site_table.h"

namespace bg {
namespace {

// What the exit of a tail call's target is taken to cost.
constexpr Cost kTailCallCost = 4;
// A uretprobe changes the target's stack, so it must be clearly cheaper to be chosen.
constexpr Cost kReturnProbeHandicap = 0.3F;
constexpr int kLongestTailChain = 64;

std::vector<const Symbol*> SymbolsOf(const std::vector<WantedFunction>& wanted) {
  std::vector<const Symbol*> symbols;
  symbols.reserve(wanted.size());
  for (const WantedFunction& function : wanted) symbols.push_back(function.symbol);
  return symbols;
}

}  // namespace

class Planner::Work {
 public:
  Work(const Binary& binary, const std::vector<WantedFunction>& wanted, PlanOptions options)
      : binary_(binary),
        options_(std::move(options)),
        graph_(binary, SymbolsOf(wanted)),
        proof_(graph_, options_.return_probes) {
    for (const WantedFunction& function : wanted) {
      const std::string_view reason = Admit(function);
      if (!reason.empty()) plan_.skipped.push_back({function.symbol, reason});
    }
    FindEscapes();
  }

  SymbolNames EscapingExports() const {
    SymbolNames names;
    for (uint32_t id = 0; id < subjects_.size(); ++id) {
      const Symbol& symbol = *subjects_[id].wanted.symbol;
      if (!symbol.exported || !plan_.probes.functions[id].escapes) continue;
      names.emplace(symbol.name);
      for (const std::string_view alias : symbol.aliases) names.emplace(alias);
    }
    return names;
  }

  Plan Finish(const PlanContext& context) {
    fetches_.emplace(graph_, plan_, context);
    for (uint32_t id = 0; id < subjects_.size(); ++id) subjects_[id].with_result = NeedsResult(id);
    for (uint32_t id = 0; id < subjects_.size(); ++id) Decide(id, 0);
    bool pointer_may_escape = !context.escaping_imports.empty();
    for (uint32_t id = 0; id < subjects_.size(); ++id) {
      PlaceEntry(id);
      PlaceExit(id);
      pointer_may_escape |= IsWatchedByCallers(id) && graph_.IsOpen(*subjects_[id].wanted.symbol);
    }
    for (uint32_t id = 0; id < subjects_.size(); ++id) {
      PlaceUnwindMarks(*subjects_[id].body);
      WatchCallsOut(id, context, pointer_may_escape);
    }
    JoinClones(binary_, plan_);
    if (context.traces_import) PlaceLibraryCalls(context);
    sites_.MoveInto(plan_.probes, binary_);
    std::sort(plan_.probes.watched_returns.begin(), plan_.probes.watched_returns.end());
    std::sort(plan_.probes.ranges.begin(), plan_.probes.ranges.end());
    fetches_->AddFetches(plan_);
    return std::move(plan_);
  }

 private:
  enum class Stage : uint8_t { kUndecided, kDeciding, kDecided };

  struct Subject {
    WantedFunction wanted;
    const Body* body = nullptr;
    EntryPlacement entry;
    bool entered_at_calls = false;
    bool with_result = false;
    Stage stage = Stage::kUndecided;
  };

  // How the return from one call is noticed: by a probe, or by another function's.
  struct Witness {
    std::optional<Placement> probe;
    std::optional<uint32_t> other;
    Cost cost = kImpossible;
  };

  Placer PlacerFor(const Body& body) const { return {body, options_.rules}; }
  PlannedFunction& Planned(uint32_t id) { return plan_.probes.functions[id]; }

  bool NeedsResult(uint32_t id) const {
    return fetches_->NeedsResult(plan_.origins[id], plan_.probes.functions[id]);
  }

  std::optional<uint32_t> IdOf(const Symbol* symbol) const {
    const auto found = ids_.find(symbol);
    return found != ids_.end() ? std::optional(found->second) : std::nullopt;
  }

  std::optional<uint32_t> TargetOf(const Instruction& transfer) const {
    const bool is_direct = transfer.flow == Flow::kCall || transfer.is_direct_jump();
    return is_direct ? IdOf(graph_.FunctionAt(transfer.target)) : std::nullopt;
  }

  std::string_view Admit(const WantedFunction& wanted) {
    const Symbol& symbol = *wanted.symbol;
    if (const auto reason = WhyNotProbeFunction(graph_, symbol); !reason.empty()) return reason;
    const Body& body = graph_.BodyOf(symbol);
    const Placer placer = PlacerFor(body);
    auto entry = placer.Entry(wanted.signature && !wanted.signature->arguments.empty());
    if (!entry) entry = placer.Entry(false);
    if (!entry) return "the kernel cannot probe any of its first instructions";
    for (Index i = 0; i < body.code.size(); ++i) {
      if (body.code[i].flow == Flow::kReturn && placer.ProbingAt(i) == Probing::kNever &&
          placer.Approaches(i, std::nullopt).cost >= kImpossible) {
        return "the kernel cannot probe one of its returns";
      }
    }
    ids_.emplace(&symbol, subjects_.size());
    subjects_.push_back({.wanted = wanted, .body = &body, .entry = *entry});
    plan_.origins.push_back({.symbol = &symbol});
    PlannedFunction& planned = plan_.probes.functions.emplace_back();
    planned.address = symbol.address;
    planned.signature = wanted.signature;
    plan_.probes.ranges.push_back({symbol.address, symbol.size, ids_[&symbol]});
    for (const Symbol* part : body.cold_parts) {
      plan_.probes.ranges.push_back({part->address, part->size, ids_[&symbol]});
    }
    if (symbol.exported) {
      planned.name_hashes.push_back(NameHash(symbol.name));
      for (const std::string_view alias : symbol.aliases)
        planned.name_hashes.push_back(NameHash(alias));
    }
    return {};
  }

  void FindEscapes() {
    std::vector<uint32_t> escaping;
    for (uint32_t id = 0; id < subjects_.size(); ++id) {
      PlannedFunction& planned = Planned(id);
      planned.escapes = planned.jumps_away = subjects_[id].body->runs_off_end;
      for (const Instruction& instruction : subjects_[id].body->code) {
        planned.jumps_away |= instruction.leaves;
        planned.escapes |= instruction.leaves && !TargetOf(instruction);
      }
      if (planned.escapes) escaping.push_back(id);
    }
    while (!escaping.empty()) {
      const Symbol& symbol = *subjects_[escaping.back()].wanted.symbol;
      escaping.pop_back();
      for (const CallSite& site : graph_.CallersOf(symbol)) {
        const auto caller = site.instruction().leaves ? IdOf(site.caller->symbol) : std::nullopt;
        if (caller && !std::exchange(Planned(*caller).escapes, true)) escaping.push_back(*caller);
      }
    }
  }

  // Deciding.

  void Decide(uint32_t id, int depth) {
    Subject& subject = subjects_[id];
    if (subject.stage != Stage::kUndecided || depth > kLongestTailChain) return;
    subject.stage = Stage::kDeciding;
    const Cost entry_cost = DecideEntry(subject);
    Planned(id).entry_repeats = subject.entry.repeats && !subject.entered_at_calls;

    ExitMethod method = ExitMethod::kInside;
    const std::optional<Cost> inside = CostInside(id);
    Cost cost = inside.value_or(0);
    if (!inside) method = ExitMethod::kNone;
    // An escaping function is told truly only by its callers or a uretprobe, whatever they cost.
    const Cost to_beat = Planned(id).escapes ? kImpossible / 2 : cost;
    if (cost > 0) {
      const Cost in_callers = CostInCallers(id, depth);
      if (in_callers <= to_beat)
        std::tie(method, cost) = std::pair(ExitMethod::kInCallers, in_callers);
      const Cost best = method == ExitMethod::kInCallers ? cost : to_beat;
      if (kReturnProbeCost + kReturnProbeHandicap < best && AllowsReturnProbe(subject)) {
        std::tie(method, cost) = std::pair(ExitMethod::kReturnProbe, kReturnProbeCost);
      }
    }
    Planned(id).exit = method;
    plan_.origins[id].cost = entry_cost + cost;
    subject.stage = Stage::kDecided;
  }

  Cost DecideEntry(Subject& subject) {
    const Cost own = PlacerFor(*subject.body).CostAt(subject.entry.index);
    const Symbol& symbol = *subject.wanted.symbol;
    if ((own <= kEmulatedCost && !subject.entry.repeats) || graph_.IsOpen(symbol)) return own;
    const auto callers = graph_.CallersOf(symbol);
    subject.entered_at_calls =
        std::all_of(callers.begin(), callers.end(), [&](const CallSite& site) {
          return PlacerFor(*site.caller).ProbingAt(site.index) == Probing::kEmulated &&
                 (site.instruction().flow != Flow::kBranch || site.caller->LoopOf(site.index) == 0);
        });
    return subject.entered_at_calls ? kEmulatedCost : own;
  }

  // Whether entry and exit are so close that the probe at each call stands for both.
  bool EndsAtCalls(const Subject& subject) const {
    if (!subject.entered_at_calls || subject.with_result) return false;
    const auto end = PlacerFor(*subject.body).StraightEnd();
    return end && subject.body->code[*end].flow == Flow::kReturn;
  }

  Cover CoverEnd(const Subject& subject, Index end) const {
    const Placer placer = PlacerFor(*subject.body);
    if (subject.with_result && placer.CostAt(end) < kImpossible) {
      return {{{.index = end, .when = TakenWhen(subject.body->code[end])}}, placer.CostAt(end)};
    }
    return placer.Approaches(
        end, subject.entered_at_calls ? std::nullopt : std::optional(subject.entry.index));
  }

  // Nothing if the function never returns.
  std::optional<Cost> CostInside(uint32_t id) const {
    const Subject& subject = subjects_[id];
    if (EndsAtCalls(subject)) return 0;
    Cost sum = subject.body->runs_off_end ? kTailCallCost : 0;
    int ends = subject.body->runs_off_end ? 1 : 0;
    for (Index i = 0; i < subject.body->code.size(); ++i) {
      const Instruction& instruction = subject.body->code[i];
      if (instruction.flow != Flow::kReturn && !instruction.leaves) continue;
      sum += instruction.leaves ? kTailCallCost : CoverEnd(subject, i).cost;
      ++ends;
    }
    return ends > 0 ? std::optional(sum / static_cast<Cost>(ends)) : std::nullopt;
  }

  Cost CostInCallers(uint32_t id, int depth) {
    const Symbol& symbol = *subjects_[id].wanted.symbol;
    if (graph_.IsOpen(symbol) || subjects_[id].with_result) return kImpossible;
    const bool may_share = MayShare(symbol);
    Cost sum = 0;
    for (const CallSite& site : graph_.CallersOf(symbol)) {
      if (site.instruction().is_call()) {
        const Cost cost = WitnessFor(site, may_share).cost;
        if (cost >= kImpossible) return kImpossible;
        sum += cost;
        continue;
      }
      const auto jumper = IdOf(site.caller->symbol);
      if (jumper) Decide(*jumper, depth + 1);
      if (!jumper || subjects_[*jumper].stage != Stage::kDecided ||
          Planned(*jumper).exit == ExitMethod::kInside) {
        return kImpossible;
      }
    }
    return sum / static_cast<Cost>(graph_.CallersOf(symbol).size());
  }

  // Below a caller with no probes, only a probe of its own tells a return from an unwinding.
  bool MayShare(const Symbol& symbol) const {
    const auto callers = graph_.CallersOf(symbol);
    return options_.share_probes &&
           std::all_of(callers.begin(), callers.end(),
                       [&](const auto& site) { return IdOf(site.caller->symbol).has_value(); });
  }

  Witness WitnessFor(const CallSite& site, bool may_share) const {
    const Placer::Sequel sequel = PlacerFor(*site.caller).After(site.index);
    if (may_share && sequel.transfer) {
      const Instruction& next = site.caller->code[*sequel.transfer];
      const auto other = next.flow == Flow::kReturn ? IdOf(site.caller->symbol) : TargetOf(next);
      if (other) return {.other = other, .cost = 0};
    }
    return {.probe = sequel.probe, .cost = sequel.cost};
  }

  bool AllowsReturnProbe(const Subject& subject) {
    return !subject.entered_at_calls && !subject.entry.repeats && subject.entry.depth == 0 &&
           proof_.Holds(*subject.wanted.symbol);
  }

  bool IsWatchedByCallers(uint32_t id) {
    return Planned(id).exit == ExitMethod::kInside && Planned(id).escapes;
  }

  // Placing.

  void Place(const Body& body, const Placement& at, ActionKind kind, uint32_t id,
             uint32_t destination = 0) {
    const bool on_goroutine = binary_.is_go() && !binary_.HasUnwindInfo(body.symbol->address);
    sites_.Add(body.code[at.index], {kind, id, at.depth, at.when, destination}, on_goroutine);
  }

  static Placement AtTransfer(const CallSite& site) {
    const Instruction& transfer = site.instruction();
    return {site.index, transfer.is_call() ? -kCallGrowth : 0, TakenWhen(transfer)};
  }

  void PlaceEntry(uint32_t id) {
    const Subject& subject = subjects_[id];
    if (!subject.entered_at_calls)
      return Place(*subject.body, subject.entry, ActionKind::kEnter, id);
    for (const CallSite& site : graph_.CallersOf(*subject.wanted.symbol)) {
      Place(*site.caller, AtTransfer(site), ActionKind::kEnterNext, id);
      if (EndsAtCalls(subject)) Place(*site.caller, AtTransfer(site), ActionKind::kExit, id);
    }
  }

  void PlaceExit(uint32_t id) {
    const Subject& subject = subjects_[id];
    const ExitMethod method = Planned(id).exit;
    if (method == ExitMethod::kReturnProbe) {
      sites_.AddReturnProbe(subject.body->code[subject.entry.index], id);
    }
    if (method == ExitMethod::kInside && !EndsAtCalls(subject)) PlaceExitInside(id);
    if (method != ExitMethod::kInCallers && !IsWatchedByCallers(id)) return;

    const bool may_share = MayShare(*subject.wanted.symbol);
    Planned(id).always_arrives = true;
    for (const CallSite& site : graph_.CallersOf(*subject.wanted.symbol)) {
      if (site.instruction().is_call()) {
        Watch(site, id, may_share, subject.with_result);
      } else if (method == ExitMethod::kInCallers) {
        Planned(id).relies_on.push_back(*IdOf(site.caller->symbol));
      }
    }
  }

  void PlaceExitInside(uint32_t id) {
    const Subject& subject = subjects_[id];
    const auto may_follow = [&](const Symbol& symbol) {
      return !IdOf(&symbol) && !(options_.is_excluded && options_.is_excluded(symbol));
    };
    std::vector<const Body*> bodies;
    if (graph_.IsOpen(*subject.wanted.symbol) && !subject.with_result) {
      bodies = ContinuationsOf(*subject.body, graph_, options_.rules, may_follow);
    }
    bodies.push_back(subject.body);
    for (const Body* body : bodies) {
      for (Index i = 0; i < body->code.size(); ++i) {
        const Instruction& end = body->code[i];
        const auto is_target = [&](const Body* other) {
          return other->symbol->address == end.target;
        };
        if (const auto target = end.leaves ? TargetOf(end) : std::nullopt) {
          PlaceTailCall(id, {body, i}, *target);
        } else if (end.flow == Flow::kReturn ||
                   (end.leaves && !end.is_switch &&
                    std::none_of(bodies.begin(), bodies.end(), is_target))) {
          PlaceEnd(id, *body, i);
        }
      }
    }
  }

  // For a return, or a jump to code that has no probes.
  void PlaceEnd(uint32_t id, const Body& body, Index index) {
    const Subject& subject = subjects_[id];
    const bool is_own = &body == subject.body;
    const Instruction& end = body.code[index];
    const std::string_view name = end.leaves ? DestinationName(binary_, end) : "";
    const bool is_computed = name.empty() && end.flow == Flow::kIndirectJump;
    for (const Placement& at :
         is_own ? CoverEnd(subject, index).probes : CoverSharedEnd(body, index, options_.rules)) {
      const bool is_cheap = (is_own && at.index == subject.entry.index) ||
                            body.code[at.index].probing == Probing::kEmulated;
      if (!end.leaves) {
        Place(body, at, ActionKind::kExit, id);
      } else if (!is_computed || is_cheap) {
        // The leave is only a hint for when no caller watches; it is not worth a stepped hit.
        Place(body, at, ActionKind::kLeave, id, is_computed ? 0 : NameHash(name));
      }
    }
  }

  // The target's exit is also the jumper's. So that a hot target can be muted alone, the jump gets
  // a probe too.
  void PlaceTailCall(uint32_t id, const CallSite& jump, uint32_t target) {
    if (options_.share_probes || jump.caller != subjects_[id].body ||
        PlacerFor(*jump.caller).ProbingAt(jump.index) != Probing::kEmulated) {
      return Planned(id).relies_on.push_back(target);
    }
    Place(*jump.caller, AtTransfer(jump), ActionKind::kHandOver, id, target);
    Planned(id).hands_over_to.push_back(target);
  }

  // Makes sure that a hit follows the return from the call at `site`.
  void Watch(const CallSite& site, uint32_t owner, bool may_share, bool reads_result = false) {
    Witness witness = WitnessFor(site, may_share);
    if (reads_result) {
      const Placer::Sequel intact = PlacerFor(*site.caller).After(site.index, true);
      if (intact.probe) witness = {.probe = intact.probe, .cost = intact.cost};
    }
    if (witness.cost >= kImpossible) return;
    plan_.probes.watched_returns.push_back({site.instruction().end(), owner});
    if (witness.probe) Place(*site.caller, *witness.probe, ActionKind::kArrive, owner);
    if (witness.other) {
      Planned(owner).relies_on.push_back(*witness.other);
      Planned(owner).always_arrives = false;
    }
  }

  // A call through a pointer or the PLT may lead to an escaping function.
  void WatchCallsOut(uint32_t id, const PlanContext& context, bool pointer_may_escape) {
    const Body& body = *subjects_[id].body;
    for (Index i = 0; pointer_may_escape && i < body.code.size(); ++i) {
      const Instruction& call = body.code[i];
      if (!call.is_call()) continue;
      const std::string_view import = ImportedName(binary_, call);
      if (import.empty() ? call.flow == Flow::kIndirectCall && !binary_.is_go()
                         : context.escaping_imports.contains(import)) {
        Watch({&body, i}, id, options_.share_probes);
      }
    }
  }

  void PlaceUnwindMarks(const Body& body) {
    const auto mark = [&](Index start) {
      if (const auto at = PlacerFor(body).FirstFrom(start))
        Place(body, *at, ActionKind::kUnwind, 0);
    };
    for (const Index pad : body.landing_pads) mark(pad);
    for (Index i = 0; i < body.code.size(); ++i) {
      if (body.code[i].is_call() && body.Next(i) &&
          ReturnsTwice(DestinationName(binary_, body.code[i]))) {
        mark(i + 1);
      }
    }
  }

  // The library itself gets no probes: other processes share it, and its inner calls are noise.
  void PlaceLibraryCalls(const PlanContext& context) {
    std::map<std::string_view, std::vector<CallSite>> calls;
    for (const Subject& subject : subjects_) {
      const Body& body = *subject.body;
      for (Index i = 0; i < body.code.size(); ++i) {
        if (!body.code[i].is_call() && !body.code[i].leaves) continue;
        const std::string_view import = ImportedName(binary_, body.code[i]);
        const bool can_be_followed =
            PlacerFor(body).ProbingAt(i) != Probing::kNever &&
            (body.code[i].leaves || WitnessFor({&body, i}, false).cost < kImpossible);
        if (!import.empty() && can_be_followed) calls[import].push_back({&body, i});
      }
    }
    for (const auto& [import, sites] : calls) {
      if (ReturnsTwice(import) || IsInstrumentationHook(import) || !context.traces_import(import))
        continue;
      const uint32_t id = plan_.origins.size();
      plan_.origins.push_back({.import = import, .cost = 2 * kEmulatedCost});
      plan_.probes.functions.push_back({.exit = ExitMethod::kInCallers, .always_arrives = true});
      if (context.import_signature) Planned(id).signature = context.import_signature(import);
      for (const CallSite& site : sites) {
        Place(*site.caller, AtTransfer(site), ActionKind::kEnterNext, id);
        if (site.instruction().is_call()) {
          Watch(site, id, false, NeedsResult(id));
        } else {
          Planned(id).relies_on.push_back(*IdOf(site.caller->symbol));
        }
      }
    }
  }

  const Binary& binary_;
  const PlanOptions options_;
  CallGraph graph_;
  ReturnProbeProof proof_;
  std::vector<Subject> subjects_;  // Indexed as the plan's functions are.
  std::unordered_map<const Symbol*, uint32_t> ids_;
  SiteTable sites_;
  std::optional<FetchPlanner> fetches_;
  Plan plan_;
};

Planner::Planner(const Binary& binary, const std::vector<WantedFunction>& wanted,
                 PlanOptions options)
    : work_(std::make_unique<Work>(binary, wanted, std::move(options))) {}

Planner::~Planner() = default;

SymbolNames Planner::EscapingExports() const { return work_->EscapingExports(); }

Plan Planner::Finish(const PlanContext& context) && { return work_->Finish(context); }

}  // namespace bg
