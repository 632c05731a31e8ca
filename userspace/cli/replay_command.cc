#include <unistd.h>

#include "userspace/base/log.h"
#include "userspace/cli/input_options.h"
#include "userspace/cli/view_options.h"

namespace bg {
namespace {

class ReplayCommand : public Command {
 public:
  void Declare(Options& options) override {
    view_.DeclareReplay(options);
    view_.DeclareFolding(options);
    input_.Declare(options);
  }

  Result<int> Execute() override {
    Catalog catalog;
    Output output(STDOUT_FILENO, "standard output");
    ReplayPrinter printer(catalog, view_.replay(false), output);
    const Result<Profile> profile = input_.Read(catalog, &printer, &output);
    BG_TRY(output.Flush());
    if (!profile) return Failure(profile.error());
    if (profile->has_samples() && !profile->has_calls() && !profile->run.samples_muted_functions) {
      LogWarning("this recording has samples but no calls; see it with `graph` or `report`");
    }
    return 0;
  }

 private:
  InputOptions input_;
  ViewOptions view_;
};

const RegisterCommand<ReplayCommand> kReplay("replay", "Print a recording call by call", 30);

}  // namespace
}  // namespace bg
