#include <unistd.h>

#include "userspace/cli/input_options.h"
#include "userspace/cli/view_options.h"

namespace bg {
namespace {

class GraphCommand : public Command {
 public:
  void Declare(Options& options) override {
    options.Single("function", "FUNC", PatternsInto(focus_),
                   "Show who calls this function, and all that it calls");
    view_.DeclareGraph(options);
    view_.DeclareFolding(options);
    input_.Declare(options);
  }

  Result<int> Execute() override {
    view_.WarnOfUnused(/*is_replay=*/false);
    Catalog catalog;
    input_.warns = false;
    BG_ASSIGN(const Profile profile, input_.Read(catalog));
    GraphOptions graph = view_.graph();
    if (!focus_.empty()) {
      BG_TRY(FunctionsMatching(focus_[0], profile));
      graph.focus = [&](const Function& function) { return focus_[0].Matches(function, catalog); };
    }
    Output output(STDOUT_FILENO, "standard output");
    WriteGraph(profile, graph, output);
    BG_TRY(output.Flush());
    WarnOfCaveats(profile);
    return 0;
  }

 private:
  InputOptions input_;
  ViewOptions view_;
  std::vector<NamePattern> focus_;
};

const RegisterCommand<GraphCommand> kGraph("graph", "Print a recording's merged call tree", 50);

}  // namespace
}  // namespace bg
