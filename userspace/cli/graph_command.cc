#include <unistd.h>

#include "userspace/analysis/aggregation/thread_profiles.h"
#include "userspace/cli/input_options.h"
#include "userspace/cli/view_options.h"

namespace bg {
namespace {

class GraphCommand : public Command {
 public:
  void Declare(Options& options) override {
    options.Single("function", "FUNC", PatternsInto(input_.focus, "graph"),
                   "Show who calls this function, and all that it calls");
    view_.DeclareGraph(options);
    view_.DeclareFolding(options);
    options.Flag("--by-thread", by_thread_, "A graph for each thread, under its name");
    input_.Declare(options);
  }

  Result<int> Execute() override {
    view_.WarnOfUnused(/*is_replay=*/false);
    Catalog catalog;
    input_.warns = false;
    ThreadProfiles threads(catalog);
    BG_ASSIGN(const Profile profile, input_.Read(catalog, by_thread_ ? &threads : nullptr));
    GraphOptions graph = view_.graph();
    if (!input_.focus.empty()) {
      BG_TRY(FunctionsMatching(input_.focus[0], profile));
      graph.focus = [&](const Function& function) {
        return input_.focus[0].Matches(function, catalog);
      };
    }
    Output output(STDOUT_FILENO, "standard output");
    if (!by_thread_) WriteGraph(profile, graph, output);
    const char* separator = "";
    for (const Profile& part : threads.Snapshot()) {
      if (!input_.focus.empty() && !FunctionsMatching(input_.focus[0], part)) continue;
      output.Print("{}{}\n", std::exchange(separator, "\n"), ThreadHeading(part.threads.front()));
      WriteGraph(part, graph, output);
    }
    BG_TRY(output.Flush());
    WarnOfCaveats(profile);
    return 0;
  }

 private:
  InputOptions input_;
  ViewOptions view_;
  bool by_thread_ = false;
};

const RegisterCommand<GraphCommand> kGraph("graph", "Print a recording's merged call tree", 50);

}  // namespace
}  // namespace bg
