#include "tests/unit/budget/simulation.h"

#include <gtest/gtest.h>

#include <numeric>

namespace bg {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeToPlanPart = 20ms;
constexpr Duration kTimeToPlanFunction = 200us;
constexpr int kMostStepsWithoutSleep = 20;

}  // namespace

Simulation::Simulation(Target target, uint32_t seed, BudgetOptions options)
    : options_(options),
      world_(std::move(target), seed),
      policy_(options_, world_),
      has_key_(world_.target().functions.size()),
      callees_(has_key_.size()) {
  const Target& own = world_.target();
  std::map<FileKey, size_t> counts;
  for (FunctionKey key = 0; key < own.functions.size(); ++key) {
    ++counts[own.functions[key].file];
    if (own.functions[key].caller != kNoFunction)
      callees_[own.functions[key].caller].push_back(key);
  }
  std::vector<Pid> processes(own.processes);
  std::iota(processes.begin(), processes.end(), 1);
  for (const auto& [file, count] : counts) {
    policy_.SetProcesses(file, processes);
    policy_.SetFunctionCount(file, count);
  }
  for (FunctionKey key = 0; key < own.functions.size(); ++key) {
    if (own.functions[key].is_pinned || !own.large_files.contains(own.functions[key].file))
      Learn(key);
  }
  policy_.Open({world_.traffic().BusyCpus(), own.is_crowded});
  world_.ForgetCalls();
  start_ = next_step_ = world_.Now();
  cost_of_attaching_ = world_.totals().seconds();
  for (const SimulatedLoop& loop : own.loops) {
    if (loop.children > 0) next_child_ = start_ + (child_period_ = FromSeconds(1 / loop.children));
  }
}

void Simulation::Introduce(FunctionKey key) {
  if (!has_key_[key]) policy_.AddFunction(key, world_.target().functions[key].file);
  has_key_[key] = true;
}

// A call into another file goes by a stub, so planning does not know where it leads.
void Simulation::Learn(FunctionKey key) {
  const std::vector<SimulatedFunction>& functions = world_.target().functions;
  const SimulatedFunction& function = functions[key];
  FunctionFacts facts{.sites = World::kSitesOfFunction,
                      .entry_sites = 1,
                      .entry_cost = World::kCountedHit,
                      .call_cost = World::kCountedHit + World::kRecordedHit + 3us,
                      .has_unknown_callers = function.caller == kNoFunction ||
                                             functions[function.caller].file != function.file};
  Introduce(key);
  for (const FunctionKey callee : callees_[key]) {
    if (functions[callee].file != function.file) {
      facts.calls_unknown_code = true;
      continue;
    }
    Introduce(callee);
    facts.callees.push_back(callee);
  }
  world_.SetState(key,
                  function.is_pinned ? World::Record::State::kArmed : World::Record::State::kMuted);
  policy_.Learn(key, std::move(facts), function.is_pinned ? Watch::kPinned : Watch::kMuted);
}

void Simulation::ChangeAt(Duration time, std::function<void(Target&)> change) {
  world_.ChangeAt(start_ + time, std::move(change));
}

void Simulation::RemoveFile(FileKey file) {
  policy_.RemoveFile(file);
  for (FunctionKey key = 0; key < has_key_.size(); ++key) {
    if (world_.target().functions[key].file != file) continue;
    world_.SetState(key, World::Record::State::kGone);
    std::erase(being_planned_, key);
  }
  next_step_ = world_.Now();
}

void Simulation::HandleNews() {
  if (world_.Now() >= planned_at_) {
    for (const FunctionKey key : std::exchange(being_planned_, {})) Learn(key);
    planned_at_ = Timestamp::max();
  }
  // A child that is short-lived is taken in only for the sake of armed functions.
  for (; next_child_ <= world_.Now(); next_child_ += child_period_) {
    if (policy_.has_armed_functions()) policy_.PayForProcess(world_.AdoptChild());
  }
  for (World::SeenStack& stack : world_.TakeStacks()) {
    std::erase_if(stack.functions, [&](FunctionKey key) {
      return world_.record(key).state == World::Record::State::kGone;
    });
    for (const FunctionKey key : stack.functions) Introduce(key);
    if (stack.cpu_time) {
      policy_.AddSample(stack.time, stack.pid, stack.functions, true, *stack.cpu_time);
    } else {
      policy_.AddCallSample(stack.time, stack.pid, stack.functions, true);
    }
  }
}

void Simulation::Step(Timestamp latest) {
  steps_without_sleep_ = next_step_ <= world_.Now() ? steps_without_sleep_ + 1 : 0;
  if (steps_without_sleep_ > kMostStepsWithoutSleep)
    throw std::runtime_error("the policy spins at " + std::to_string(elapsed().count()) + " ns");
  if (!policy_.is_pressed()) latest = std::min({latest, planned_at_, next_child_});
  world_.WaitUntil(std::min(next_step_, latest));
  if (policy_.is_pressed()) policy_.Step();
  if (!policy_.is_pressed()) HandleNews();
  next_step_ = policy_.Step();
  for (const FunctionKey key : world_.TakePlanRequests()) {
    const Duration time =
        kTimeToPlanFunction + (being_planned_.empty() ? kTimeToPlanPart : Duration());
    planned_at_ = (being_planned_.empty() ? world_.Now() : planned_at_) + time;
    world_.AddPlanningCost(time);
    being_planned_.push_back(key);
  }
}

void Simulation::RunUntil(Duration time) {
  while (elapsed() < time) Step(start_ + time);
}

void Simulation::FinishAt(Duration time) {
  RunUntil(time);
  policy_.Finish();
  EXPECT_TRUE(world_.is_at_rest());
  const World::Totals& totals = world_.totals();
  EXPECT_LE(totals.seconds() - cost_of_attaching_, ToSeconds(elapsed()) * options_.percent / 100)
      << "hits " << totals.hit_seconds << ", samples " << totals.sample_seconds << ", links "
      << totals.link_seconds;
  EXPECT_LE(cost_of_attaching_, 0.5);
}

Simulation::Figures Simulation::FiguresOf(std::string_view name) const {
  const World::Record& record = (*this)[name];
  return {record.true_calls, record.armed_calls + record.estimate.calls,
          record.armed_calls + record.estimate.low, record.armed_calls + record.estimate.high};
}

std::ostream& operator<<(std::ostream& out, const Simulation::Figures& figures) {
  return out << figures.calls << " (" << figures.low << " to " << figures.high << ") of "
             << figures.truth;
}

}  // namespace bg
