#include <unistd.h>

#include <map>

#include "exporters/stacks_text.h"
#include "userspace/base/log.h"
#include "userspace/capture/sampler/sampler.h"
#include "userspace/capture/waits/thread_dumper.h"
#include "userspace/cli/target_options.h"

namespace bg {
namespace {

class StacksCommand : public Command {
 public:
  void Declare(Options& options) override {
    options.Choice("--format", {"text", "json"}, format_, "What to print (default text)");
    DeclareDwarfLimit(options, dwarf_limit_);
    target_.Declare(options);
  }

  Result<int> Execute() override {
    BG_ASSIGN(LiveRequest request, RequestFor(target_));
    if (!target_.command().empty() && !request.duration) {
      return FailUsage("a command that has just been launched has no stacks yet",
                       "say when to take them with --duration");
    }
    request.is_interactive = request.duration.has_value();
    request.duration = request.duration.value_or(Duration());
    request.session.buffer_size = kSamplingSessionBufferSize;
    Result<ThreadDump> dump;
    request.instruments.push_back(
        MakeThreadDumper(dwarf_limit_.value_or(kDefaultDwarfLimit), dump));
    Catalog catalog;
    auto run = LiveRun::Open(std::move(request), catalog);
    if (!run) return FailToOpen(run.error());
    EventSink nothing;
    (*run)->Capture(nothing);
    const Status printed = dump ? Print(*dump) : Failure(dump.error());
    const int status = (*run)->ExitStatus();
    BG_TRY(printed);
    return status;
  }

 private:
  Status Print(const ThreadDump& dump) const {
    if (dump.stacks.empty()) {
      return Fail("the target has no thread: it has ended, or no process is in it",
                  "name one that is running");
    }
    Output output(STDOUT_FILENO, "standard output");
    (format_ == "json" ? WriteStacksJson : WriteStacks)(dump, output);
    BG_TRY(output.Flush());
    std::map<Anomaly, Notice> notices;
    for (const Notice& notice : dump.notices) {
      const auto [entry, is_new] = notices.try_emplace(notice.anomaly, notice);
      if (!is_new) entry->second.count += notice.count;
    }
    for (const auto& [anomaly, notice] : notices) {
      (Describe(anomaly).severity == Severity::kNote ? LogInfo : LogWarning)(
          Explain(anomaly, notice.count, notice.detail));
    }
    return {};
  }

  std::string format_;
  std::optional<uint64_t> dwarf_limit_;
  TargetOptions target_;
};

const RegisterCommand<StacksCommand> kStacks("stacks",
                                             "Print every thread's stack, and what it waits for",
                                             6);

}  // namespace
}  // namespace bg
