#include <unistd.h>

#include "exporters/info_text.h"
#include "exporters/summary_json.h"
#include "userspace/cli/input_options.h"

namespace bg {
namespace {

class InfoCommand : public Command {
 public:
  void Declare(Options& options) override {
    options.Choice("--format", {"text", "json"}, format_, "Default text");
    input_.Declare(options);
  }

  Result<int> Execute() override {
    Catalog catalog;
    input_.warns = false;  // What is missing is part of the result.
    BG_ASSIGN(const Profile profile, input_.Read(catalog));
    Output output(STDOUT_FILENO, "standard output");
    (format_ == "json" ? WriteInfoJson : WriteInfo)(profile, input_.bytes_read, output);
    BG_TRY(output.Flush());
    return 0;
  }

 private:
  InputOptions input_;
  std::string format_ = "text";
};

const RegisterCommand<InfoCommand> kInfo("info", "Say what a recording holds, and what it lacks",
                                         60);

}  // namespace
}  // namespace bg
