// What a command is made of. CLI11 is slow to compile, so only command_line.cc sees it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "userspace/base/result.h"
#include "userspace/base/units.h"

namespace bg {

// Where a command declares its options. `names` is like "-o,--output"; a name with no dash is a
// positional argument. `value` names the value in the help: "FILE".
class Options {
 public:
  using Parser = std::function<Status(const std::string&)>;

  virtual ~Options() = default;

  // The heading in the help for the options that follow.
  virtual void Group(const std::string& heading) = 0;
  virtual void Flag(const std::string& names, bool& target, const std::string& help) = 0;
  virtual void Single(const std::string& names, const std::string& value, Parser parse,
                      const std::string& help) = 0;
  // `parse` is called for each occurrence, in order.
  virtual void Repeated(const std::string& names, const std::string& value, Parser parse,
                        const std::string& help) = 0;
  // Accepts "-- COMMAND...". With one given, our own failure exits with 125.
  virtual void TrailingCommand(std::vector<std::string>& target) = 0;

  void Text(const std::string& names, const std::string& value, std::string& target,
            const std::string& help);
  void Texts(const std::string& names, const std::string& value, std::vector<std::string>& target,
             const std::string& help);
  void Choice(const std::string& names, std::vector<std::string> choices, std::string& target,
              const std::string& help);
  void Count(const std::string& names, std::optional<uint64_t>& target, const std::string& help);
  void Time(const std::string& names, std::optional<Duration>& target, const std::string& help);
  void Size(const std::string& names, std::optional<uint64_t>& target, const std::string& help);
};

// The items between the commas, less the spaces around each. There is always one.
std::vector<std::string_view> SplitList(std::string_view text);
// A whole number that is not negative, or a usage error.
Result<uint64_t> ParseCount(std::string_view text);
// "12,34" or "12 34" as process or thread ids.
Result<std::vector<Pid>> ParsePids(std::string_view text);

class Command {
 public:
  virtual ~Command() = default;
  virtual void Declare(Options& options) = 0;
  // Returns the exit status.
  virtual Result<int> Execute() = 0;
};

struct CommandEntry {
  std::string name;  // Empty for the command that runs when none is named.
  std::string summary;
  int position;  // In the help.
  std::unique_ptr<Command> (*make)();
};

std::vector<CommandEntry>& AllCommands();

// A command's file ends with: const RegisterCommand<ReportCommand> kReport("report", "...", 40);
template <typename T>
struct RegisterCommand {
  RegisterCommand(std::string name, std::string summary, int position) {
    AllCommands().push_back({std::move(name), std::move(summary), position,
                             []() -> std::unique_ptr<Command> { return std::make_unique<T>(); }});
  }
};

// The words that we were started with.
const std::vector<std::string>& OwnCommandLine();

// Parses the command line, runs the command, prints any error, and returns the exit status.
int RunCommandLine(int argc, char** argv);

}  // namespace bg
