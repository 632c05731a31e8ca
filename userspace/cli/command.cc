#include "userspace/cli/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>

namespace bg {
namespace {

constexpr std::string_view kBlanks = " \t\n";

std::string_view WithoutBlanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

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

std::vector<std::string_view> SplitList(std::string_view text) {
  std::vector<std::string_view> items;
  for (size_t at = 0; at <= text.size();) {
    const size_t end = std::min(text.find(',', at), text.size());
    items.push_back(WithoutBlanks(text.substr(at, end - at)));
    at = end + 1;
  }
  return items;
}

Result<uint64_t> ParseCount(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end()) return number;
  return FailUsage(fmt::format("'{}' is not a whole number", text), "write digits only");
}

Result<std::vector<Pid>> ParsePids(std::string_view text) {
  std::vector<Pid> pids;
  for (std::string_view item : SplitList(text)) {
    // pidof, pgrep and ps separate their answers with spaces and newlines.
    do {
      const size_t end = std::min(item.find_first_of(kBlanks), item.size());
      const auto number = ParseCount(item.substr(0, end));
      if (!number || *number == 0 || *number > std::numeric_limits<Pid>::max()) {
        return FailUsage(fmt::format("'{}' is not a list of ids", text),
                         "write numbers with commas between them, such as 120,121");
      }
      pids.push_back(static_cast<Pid>(*number));
      item = WithoutBlanks(item.substr(end));
    } while (!item.empty());
  }
  return pids;
}

std::vector<CommandEntry>& AllCommands() {
  static std::vector<CommandEntry> commands;
  return commands;
}

}  // namespace bg
