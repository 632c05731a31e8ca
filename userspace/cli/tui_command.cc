#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/tee.h"
#include "userspace/cli/input_options.h"
#include "userspace/cli/noting_options.h"
#include "userspace/cli/trace_options.h"
#include "userspace/tui/browser.h"
#include "userspace/tui/terminal.h"

namespace bg {
namespace {

constexpr Duration kFirstRefresh = std::chrono::milliseconds(200);
constexpr Duration kRefreshPeriod = std::chrono::seconds(1);
// The rings are not read during a refresh, so a large graph is refreshed less often.
constexpr int kRefreshesApart = 20;

// Gives the browser a key, if one comes in time, and redraws. False once the user has left.
bool TakeKey(Browser& browser, Terminal& terminal, Duration patience) {
  const std::optional<int> key = terminal.ReadKey(patience);
  if (terminal.is_abandoned() || (key && !browser.OnKey(*key))) return false;
  if (key) terminal.Draw(browser.Render(terminal.size()), false);
  return true;
}

void BrowseUntilLeft(Browser& browser, Terminal& terminal) {
  terminal.Draw(browser.Render(terminal.size()), true);
  while (TakeKey(browser, terminal, kRefreshPeriod)) {
  }
}

// When the run ends, its last state stays on the screen.
Status BrowseLive(LiveRun& run, const Catalog& catalog) {
  BG_ASSIGN(const auto terminal, Terminal::Open());
  Aggregator aggregator(catalog);
  SlowestCalls slowest;
  Tee both(aggregator, slowest);
  Browser browser(catalog, slowest);
  bool is_first = true;
  bool has_left = false;
  Timestamp next_refresh;
  run.Capture(both, [&] {
    if (const Timestamp start = Now(); start >= next_refresh && !browser.paused()) {
      browser.Show(aggregator.Snapshot(), true);
      // A launched command may have written to the screen.
      terminal->Draw(browser.Render(terminal->size()), true);
      const Duration period = std::exchange(is_first, false) ? kFirstRefresh : kRefreshPeriod;
      next_refresh = start + std::max(period, kRefreshesApart * (Now() - start));
    }
    return has_left = !TakeKey(browser, *terminal, Duration::zero());
  });
  if (has_left) return {};
  browser.Show(aggregator.Snapshot(), false);
  BrowseUntilLeft(browser, *terminal);
  return {};
}

class TuiCommand : public Command {
 public:
  void Declare(Options& options) override {
    input_.DeclarePath(recording_options_.emplace(options));
    target_.Declare(live_options_.emplace(options));
    trace_.Declare(*live_options_);
    DeclareFilters(options, input_.filters);
  }

  Result<int> Execute() override {
    if (target_.has_target() && input_.path != kDefaultRecording) {
      return FailUsage("both a recording and a target were named", "leave out -i, or the target");
    }
    const bool is_live = target_.has_target() || target_.duration();
    for (const std::string& option : (is_live ? recording_options_ : live_options_)->Given()) {
      WarnOfNoEffect(option, is_live ? "with a target" : "on a recording; it is for a live target");
    }
    BG_TRY(Terminal::Check());
    return is_live ? ShowTarget() : ShowRecording();
  }

 private:
  Result<int> ShowRecording() {
    Catalog catalog;
    SlowestCalls slowest;
    Browser browser(catalog, slowest);
    input_.warns = false;
    BG_ASSIGN(Profile profile, input_.Read(catalog, &slowest));
    browser.Show(std::move(profile), false);
    BG_ASSIGN(const auto terminal, Terminal::Open());
    BrowseUntilLeft(browser, *terminal);
    return 0;
  }

  Result<int> ShowTarget() {
    BG_ASSIGN(LiveRequest request, RequestFor(target_, input_.filters));
    BG_TRY(trace_.AddTo(request));
    request.is_interactive = false;
    Catalog catalog;
    const auto run = LiveRun::Open(std::move(request), catalog);
    if (!run) return FailToOpen(run.error());
    BG_TRY(BrowseLive(**run, catalog));
    (*run)->WarnOfUnmatched();
    return (*run)->ExitStatus();
  }

  InputOptions input_;
  TargetOptions target_;
  TraceOptions trace_;
  std::optional<NotingOptions> recording_options_;
  std::optional<NotingOptions> live_options_;
};

const RegisterCommand<TuiCommand> kTui("tui", "Explore a recording or a live target", 65);

}  // namespace
}  // namespace bg
