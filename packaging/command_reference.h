// The commands and their options, as the commands themselves declare them. The manual page and the
// shells' completions are written from this, so they cannot fall behind.
#pragma once

#include <string>
#include <vector>

#include "userspace/base/output.h"

namespace bg {

struct OptionReference {
  enum class Completion : uint8_t { kNothing, kFile, kPid, kChoice };

  std::vector<std::string> names;  // Empty for a positional argument.
  std::string value;               // Its name in the help. Empty for a flag.
  std::string help;
  std::string group;
  bool repeats = false;

  Completion completion() const;
  // With spaces between them.
  std::string choices() const;
  bool operator==(const OptionReference&) const = default;
};

struct CommandReference {
  std::string name;  // Empty for the first, which runs when none is named.
  std::string summary;
  std::vector<OptionReference> options;
  bool launches = false;  // It takes -- COMMAND.
};

// Those that every command has.
std::vector<OptionReference> CommonOptions();

// `page` has a line @COMMANDS@, for the reference.
void WriteManualPage(const std::vector<CommandReference>& commands, const std::string& page,
                     Output& output);
void WriteBashCompletion(const std::vector<CommandReference>& commands, Output& output);
void WriteZshCompletion(const std::vector<CommandReference>& commands, Output& output);

}  // namespace bg
