// command_reference bash | zsh | man < PAGE
#include "packaging/command_reference.h"

#include <unistd.h>

#include <algorithm>

#include "userspace/base/file.h"
#include "userspace/base/log.h"
#include "userspace/cli/command.h"

namespace bg {
namespace {

class ListedOptions final : public Options {
 public:
  explicit ListedOptions(CommandReference& command) : command_(command) {}

  void Group(const std::string& heading) override { group_ = heading; }
  void Flag(const std::string& names, bool& /*target*/, const std::string& help) override {
    Add(names, "", help, false);
  }
  void Single(const std::string& names, const std::string& value, Parser /*parse*/,
              const std::string& help) override {
    Add(names, value, help, false);
  }
  void Repeated(const std::string& names, const std::string& value, Parser /*parse*/,
                const std::string& help) override {
    Add(names, value, help, true);
  }
  void TrailingCommand(std::vector<std::string>& /*target*/) override { command_.launches = true; }

 private:
  void Add(const std::string& names, const std::string& value, const std::string& help,
           bool repeats) {
    OptionReference option{.value = value, .help = help, .group = group_, .repeats = repeats};
    for (const std::string_view name : SplitList(names)) {
      if (name.starts_with('-')) option.names.emplace_back(name);
    }
    command_.options.push_back(std::move(option));
  }

  CommandReference& command_;
  std::string group_;
};

std::vector<CommandReference> ListCommands() {
  std::vector<CommandEntry> entries = AllCommands();
  std::ranges::sort(entries, {}, &CommandEntry::position);
  std::vector<CommandReference> commands;
  for (const CommandEntry& entry : entries) {
    ListedOptions options(commands.emplace_back(CommandReference{entry.name, entry.summary}));
    entry.make()->Declare(options);
  }
  return commands;
}

Status WriteReference(std::string_view format) {
  Output output(STDOUT_FILENO, "standard output");
  if (format == "man") {
    BG_ASSIGN(const std::string page, ReadFile("/dev/stdin"));
    WriteManualPage(ListCommands(), page, output);
  } else if (format == "bash") {
    WriteBashCompletion(ListCommands(), output);
  } else if (format == "zsh") {
    WriteZshCompletion(ListCommands(), output);
  } else {
    return FailUsage("no format is named", "give one of man, bash and zsh");
  }
  return output.Flush();
}

}  // namespace

OptionReference::Completion OptionReference::completion() const {
  if (value.find('|') != std::string::npos) return Completion::kChoice;
  if (value.starts_with("PID")) return Completion::kPid;
  for (const char* file : {"FILE", "PATH", "BINARY", "BEFORE", "AFTER"}) {
    if (value == file) return Completion::kFile;
  }
  return Completion::kNothing;
}

std::string OptionReference::choices() const {
  std::string words = value;
  std::ranges::replace(words, '|', ' ');
  return words;
}

std::vector<OptionReference> CommonOptions() {
  return {{.names = {"-h", "--help"}, .help = "Show the command's options"},
          {.names = {"--version"}, .help = "Show the version"},
          {.names = {"-v", "--verbose"}, .help = "Say more on standard error"}};
}

}  // namespace bg

int main(int argc, char** argv) {
  const bg::Status status = bg::WriteReference(argc == 2 ? argv[1] : "");
  if (!status) bg::LogError(status.error());
  return status ? 0 : 1;
}
