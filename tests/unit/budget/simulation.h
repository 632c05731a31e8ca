// Drives a Policy in a simulated world, as capture's Governor does in the real one.
#pragma once

#include "tests/unit/budget/world.h"
#include "userspace/budget/policy.h"

namespace bg {

class Simulation {
 public:
  // What a user would be told of a function's calls, beside the truth.
  struct Figures {
    double truth = 0;
    double calls = 0;
    double low = 0;
    double high = 0;

    double error() const { return calls / truth - 1; }
    // The truth is a fluid, so it is allowed a call or two either way.
    bool holds_truth() const { return low <= truth + 2 && truth - 2 <= high; }
  };

  // Attaches to the target.
  explicit Simulation(Target target, uint32_t seed = 1, BudgetOptions options = {});

  // Times are from the start of the run.
  void ChangeAt(Duration time, std::function<void(Target&)> change);
  void RunUntil(Duration time);
  // One turn of the governor's thread.
  void Step(Timestamp latest = Timestamp::max());
  // Ends the run, and expects that it kept within the budget.
  void FinishAt(Duration time);
  void RemoveFile(FileKey file);

  Duration elapsed() { return world_.Now() - start_; }
  const World& world() const { return world_; }
  const Policy& policy() const { return policy_; }
  const World::Record& operator[](std::string_view name) const {
    return world_.record(world_.target().KeyOf(name));
  }
  bool IsArmed(std::string_view name) const {
    return (*this)[name].state == World::Record::State::kArmed;
  }
  Figures FiguresOf(std::string_view name) const;

 private:
  void Introduce(FunctionKey key);
  void Learn(FunctionKey key);
  void HandleNews();

  const BudgetOptions options_;
  World world_;
  Policy policy_;
  std::vector<bool> has_key_;
  std::vector<std::vector<FunctionKey>> callees_;
  Timestamp start_;
  Timestamp next_step_;
  double cost_of_attaching_ = 0;
  int steps_without_sleep_ = 0;
  std::vector<FunctionKey> being_planned_;
  Timestamp planned_at_ = Timestamp::max();
  Timestamp next_child_ = Timestamp::max();
  Duration child_period_{};
};

std::ostream& operator<<(std::ostream& out, const Simulation::Figures& figures);

}  // namespace bg
