#include "userspace/cli/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>

namespace bg {
namespace {

template <typename T>
Options::Parser ParseInto(std::optional<T>& target, Result<T> (*parse)(std::string_view)) {
  return [&target, parse](const std::string& text) -> Status {
    BG_ASSIGN(target, parse(text));
    return {};
  };
}

}  // namespace

void Options::Text(const std::string& names, const std::string& value, std::string& target,
                   const std::string& help) {
  const auto parse = [&target](const std::string& text) {
    target = text;
    return Status();
  };
  Single(names, value, parse, help);
}

void Options::Texts(const std::string& names, const std::string& value,
                    std::vector<std::string>& target, const std::string& help) {
  const auto parse = [&target](const std::string& text) {
    target.push_back(text);
    return Status();
  };
  Repeated(names, value, parse, help);
}

void Options::Choice(const std::string& names, std::vector<std::string> choices,
                     std::string& target, const std::string& help) {
  std::string listed;
  for (const std::string& choice : choices) listed += (listed.empty() ? "" : "|") + choice;
  const auto parse = [&target, listed,
                      known = std::move(choices)](const std::string& text) -> Status {
    if (std::find(known.begin(), known.end(), text) == known.end()) {
      return FailUsage(fmt::format("'{}' is not known", text), "choose one of " + listed);
    }
    target = text;
    return {};
  };
  Single(names, listed, parse, help);
}

void Options::Count(const std::string& names, std::optional<uint64_t>& target,
                    const std::string& help) {
  Single(names, "N", ParseInto(target, ParseCount), help);
}

void Options::Time(const std::string& names, std::optional<Duration>& target,
                   const std::string& help) {
  Single(names, "TIME", ParseInto(target, ParseDuration), help);
}

void Options::Size(const std::string& names, std::optional<uint64_t>& target,
                   const std::string& help) {
  Single(names, "SIZE", ParseInto(target, ParseSize), help);
}

Result<uint64_t> ParseCount(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end()) return number;
  return FailUsage(fmt::format("'{}' is not a whole number", text), "write digits only");
}

Result<std::vector<Pid>> ParsePids(std::string_view text) {
  std::vector<Pid> pids;
  for (size_t at = 0; at <= text.size();) {
    // pidof and pgrep separate their answers with spaces and newlines.
    const size_t end = std::min(text.find_first_of(", \n", at), text.size());
    const auto number = ParseCount(text.substr(at, end - at));
    if (!number || *number == 0 || *number > std::numeric_limits<Pid>::max()) {
      return FailUsage(fmt::format("'{}' is not a list of ids", text),
                       "write numbers with commas between them, such as 120,121");
    }
    pids.push_back(static_cast<Pid>(*number));
    at = end + 1;
  }
  return pids;
}

std::vector<CommandEntry>& AllCommands() {
  static std::vector<CommandEntry> commands;
  return commands;
}

}  // namespace bg
