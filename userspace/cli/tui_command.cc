#include "userspace/cli/input_options.h"
#include "userspace/tui/browser.h"
#include "userspace/tui/terminal.h"

namespace bg {
namespace {

// Until the user leaves or the terminal goes away.
void Browse(Browser& browser, Terminal& terminal) {
  while (!terminal.hung_up()) {
    terminal.Draw(browser.Render(terminal.size()), false);
    const std::optional<int> key = terminal.ReadKey(std::chrono::seconds(1));
    if (key && !browser.OnKey(*key)) return;
  }
}

class TuiCommand : public Command {
 public:
  void Declare(Options& options) override { input_.Declare(options); }

  Result<int> Execute() override {
    BG_TRY(Terminal::Check());
    Catalog catalog;
    SlowestCalls slowest;
    Browser browser(catalog, slowest);
    BG_ASSIGN(Profile profile, input_.Read(catalog, &slowest));
    browser.Show(std::move(profile), false);
    BG_ASSIGN(const auto terminal, Terminal::Open());
    Browse(browser, *terminal);
    return 0;
  }

 private:
  InputOptions input_;
};

const RegisterCommand<TuiCommand> kTui("tui", "Explore a recording or a live target", 65);

}  // namespace
}  // namespace bg
