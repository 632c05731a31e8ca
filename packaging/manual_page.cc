#include <fmt/format.h>

#include <algorithm>

#include "packaging/command_reference.h"
#include "userspace/base/result.h"

namespace bg {
namespace {

std::string Roff(std::string_view text) {
  std::string roff = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    constexpr std::string_view kSpecial = "-\\'`^~\"|";
    // A long list of choices may break after each.
    constexpr std::string_view kEscapes[] = {"\\-",   "\\e",   "\\(aq", "\\(ga",
                                             "\\(ha", "\\(ti", "\\(dq", "|\\:"};
    const size_t special = kSpecial.find(c);
    roff += special == std::string_view::npos ? std::string_view(&c, 1) : kEscapes[special];
  }
  return roff;
}

void WriteManualOption(const OptionReference& option, Output& output) {
  std::vector<std::string> names;
  for (const std::string& name : option.names) names.push_back("\\fB" + Roff(name) + "\\fR");
  output.Print(".TP\n{}{}\\fI{}\\fR\n{}.\n", fmt::join(names, ", "),
               names.empty() || option.value.empty() ? "" : " ", Roff(option.value),
               Roff(option.help));
}

struct OptionGroup {
  std::string heading;
  std::vector<OptionReference> options;
  std::vector<std::string> commands;  // That have all of it.
};

// Options under the same heading are told once, however many commands have them.
std::vector<OptionGroup> GroupOptions(const std::vector<CommandReference>& commands) {
  std::vector<OptionGroup> groups;
  for (const CommandReference& command : commands) {
    for (auto first = command.options.begin(); first != command.options.end();) {
      const auto last =
          std::find_if(first, command.options.end(),
                       [&](const OptionReference& option) { return option.group != first->group; });
      const std::vector<OptionReference> options(std::exchange(first, last), last);
      if (options[0].group.empty()) continue;
      auto group = std::ranges::find(groups, options, &OptionGroup::options);
      if (group == groups.end()) group = groups.insert(groups.end(), {options[0].group, options});
      group->commands.push_back(command.name.empty() ? "bpftrace-graph" : command.name);
    }
  }
  return groups;
}

}  // namespace

void WriteManualPage(const std::vector<CommandReference>& commands, const std::string& page,
                     Output& output) {
  constexpr std::string_view kMark = "@COMMANDS@\n";
  const size_t mark = page.find(kMark);
  BG_CHECK(mark != std::string::npos);
  output.Print("{}.SH COMMANDS\n", page.substr(0, mark));
  for (const CommandReference& command : commands) {
    output.Print(".SS {}\n{}.\n", command.name.empty() ? Roff("bpftrace-graph") : command.name,
                 Roff(command.summary));
    for (const OptionReference& option : command.options) {
      if (option.group.empty()) WriteManualOption(option, output);
    }
  }
  output.Write(".SH OPTIONS\n");
  for (const OptionReference& option : CommonOptions()) WriteManualOption(option, output);
  for (const OptionGroup& group : GroupOptions(commands)) {
    output.Print(".SS {}\nFor {}.\n", Roff(group.heading),
                 Roff(fmt::to_string(fmt::join(group.commands, ", "))));
    for (const OptionReference& option : group.options) WriteManualOption(option, output);
  }
  output.Write(page.substr(mark + kMark.size()));
}

}  // namespace bg
