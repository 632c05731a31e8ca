#include <fmt/format.h>

#include "packaging/command_reference.h"

namespace bg {
namespace {

using Completion = OptionReference::Completion;

std::vector<OptionReference> AllOptionsOf(const CommandReference& command) {
  std::vector<OptionReference> options = CommonOptions();
  options.insert(options.end(), command.options.begin(), command.options.end());
  return options;
}

// A `case` tries the command that has no name last.
std::vector<CommandReference> InCaseOrder(const std::vector<CommandReference>& commands) {
  std::vector<CommandReference> ordered(commands.rbegin(), commands.rend());
  ordered.back().name = "*";
  return ordered;
}

std::string BashAction(const OptionReference& option) {
  switch (option.completion()) {
    case Completion::kFile:
      return "_filedir";
    case Completion::kPid:
      return "_pids";
    case Completion::kChoice:
      return fmt::format("_bpftrace_graph_offer '{}'", option.choices());
    default:
      return ":";
  }
}

// For a place between single quotes, in which `special` characters need a backslash.
std::string ZshText(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c == '\'' ? std::string_view("'\\''") : std::string_view(&c, 1);
  }
  return escaped;
}

std::string ZshValue(const OptionReference& option) {
  if (option.value.empty()) return "";
  const std::string message = ":" + ZshText(option.value, ":\\") + ":";
  switch (option.completion()) {
    case Completion::kFile:
      return message + "_files";
    case Completion::kPid:
      return message + "_pids";
    case Completion::kChoice:
      return message + "(" + option.choices() + ")";
    default:
      return message + " ";
  }
}

}  // namespace

void WriteBashCompletion(const std::vector<CommandReference>& commands, Output& output) {
  output.Write(R"(# Completion of bpftrace-graph for bash, written from its declared options.

_bpftrace_graph_offer() {
  mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_bpftrace_graph() {
  local cur prev words cword split options operand=: i
  _init_completion -s || return
  for ((i = 1; i < cword; i++)); do
    if [[ ${words[i]} == -- ]]; then
      _command_offset $((i + 1))
      return
    fi
  done
  case ${words[1]} in
)");
  std::string names;
  for (const CommandReference& command : InCaseOrder(commands)) {
    output.Print("    {})\n      case $prev in\n", command.name);
    std::string offered = command.launches ? "--" : "";
    std::string operand;
    for (const OptionReference& option : AllOptionsOf(command)) {
      for (const std::string& name : option.names) offered += " " + name;
      if (option.names.empty()) {
        operand = BashAction(option);
      } else if (!option.value.empty()) {
        output.Print("        {}) {}; return ;;\n", fmt::join(option.names, "|"),
                     BashAction(option));
      }
    }
    output.Print("      esac\n      options='{}'\n", offered);
    if (!operand.empty()) output.Print("      operand=\"{}\"\n", operand);
    output.Write("      ;;\n");
    if (command.name != "*") names += " " + command.name;
  }
  output.Print(R"(  esac
  if [[ $split == true ]]; then
    return
  elif [[ $cur == -* ]]; then
    _bpftrace_graph_offer "$options"
  elif ((cword == 1)); then
    _bpftrace_graph_offer '{}'
  else
    eval "$operand"
  fi
}}

complete -F _bpftrace_graph bpftrace-graph
)",
               names);
}

void WriteZshCompletion(const std::vector<CommandReference>& commands, Output& output) {
  output.Write(R"(#compdef bpftrace-graph
# Written from its declared options.

local dashes=${words[(i)--]}
if (( dashes < CURRENT )); then
  shift $dashes words
  (( CURRENT -= dashes ))
  _normal
  return
fi

if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then
  local -a names=(
)");
  for (const CommandReference& command : commands) {
    if (!command.name.empty())
      output.Print("    '{}:{}'\n", command.name, ZshText(command.summary, "\\"));
  }
  output.Write("  )\n  _describe command names\n  return\nfi\n\ncase $words[2] in\n");
  for (const CommandReference& command : InCaseOrder(commands)) {
    output.Print("  {})\n{}    _arguments -s", command.name,
                 command.name == "*" ? "" : "    shift words\n    (( CURRENT-- ))\n");
    for (const OptionReference& option : AllOptionsOf(command)) {
      const char* repeats = option.repeats ? "*" : "";
      if (option.names.empty()) output.Print(" \\\n      '{}{}'", repeats, ZshValue(option));
      for (const std::string& name : option.names) {
        const char* joiner = name.starts_with("--") ? "=" : "+";
        output.Print(" \\\n      '{}{}{}[{}]{}'", repeats, name, option.value.empty() ? "" : joiner,
                     ZshText(option.help, "[]\\"), ZshValue(option));
      }
    }
    output.Write("\n    ;;\n");
  }
  output.Write("esac\n");
}

}  // namespace bg
