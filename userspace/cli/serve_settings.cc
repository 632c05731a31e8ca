#include "userspace/cli/serve_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "userspace/cli/filter_options.h"
#include "userspace/process/process_search.h"

namespace bg {
namespace {

// Prometheus's users write bounds in seconds, with no unit.
Result<Duration> ParseBound(std::string_view text) {
  constexpr double kLargestSeconds = 1e9;
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error != std::errc() || end != text.end() || !(seconds >= 0 && seconds <= kLargestSeconds))
    return ParseDuration(text);
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

Status AddBounds(const std::string& list, std::vector<Duration>& bounds) {
  for (const std::string_view item : SplitList(list)) {
    BG_ASSIGN(const Duration bound, ParseBound(item));
    if (bound <= (bounds.empty() ? Duration() : bounds.back())) {
      return FailUsage(fmt::format("'{}' is not above the bound before it", item),
                       "list bounds above zero in rising order, such as 1ms,10ms,1s");
    }
    if (bounds.size() == kMostBuckets)
      return FailUsage(fmt::format("there are more than {} bounds", kMostBuckets),
                       "each is a series for every function; give fewer");
    bounds.push_back(bound);
  }
  return {};
}

Status AddLabel(const std::string& text, std::map<std::string, std::string>& labels) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos)
    return FailUsage(fmt::format("'{}' has no value", text),
                     "write NAME=VALUE, or in a config file NAME: VALUE");
  const std::string name = text.substr(0, equals);
  BG_TRY(CheckLabelName(name));
  if (labels.emplace(name, text.substr(equals + 1)).second) return {};
  return FailUsage(fmt::format("the label '{}' is given twice", name), "keep one");
}

// Takes the long names of options for the keys of a config file.
class ConfigOptions final : public Options {
 public:
  void Group(const std::string& /*heading*/) override {}
  void TrailingCommand(std::vector<std::string>& /*target*/) override {}

  void Flag(const std::string& names, bool& target, const std::string& /*help*/) override {
    const auto parse = [&target](std::string text) -> Status {
      std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
      target = text == "true" || text == "yes" || text == "on";
      if (target || text == "false" || text == "no" || text == "off") return {};
      return Fail(fmt::format("'{}' is neither true nor false", text), "write one of those");
    };
    Add(names, {parse, false});
  }
  void Single(const std::string& names, const std::string& /*value*/, Parser parse,
              const std::string& /*help*/) override {
    Add(names, {std::move(parse), false});
  }
  void Repeated(const std::string& names, const std::string& /*value*/, Parser parse,
                const std::string& /*help*/) override {
    Add(names, {std::move(parse), true});
  }

  Status Apply(const ConfigSetting& setting, const std::string& path) const {
    const auto key = keys_.find(setting.key);
    if (key == keys_.end()) {
      std::string known = "name";
      for (const auto& [name, each] : keys_) known += ", " + name;
      return FailAtLine(
          path, setting.line,
          {fmt::format("'{}' is not a key of a target", setting.key), "the keys are " + known});
    }
    if (!key->second.takes_list && setting.values.size() != 1) {
      return FailAtLine(path, setting.line,
                        {setting.key + " takes one value", "write it without brackets"});
    }
    for (const ConfigValue& value : setting.values) {
      if (const Status parsed = key->second.parse(value.text); !parsed) {
        return FailAtLine(path, value.line, WithContext(setting.key, parsed.error()).value());
      }
    }
    return {};
  }

 private:
  struct Key {
    Parser parse;
    bool takes_list;
  };

  void Add(const std::string& names, const Key& key) {
    for (const std::string_view name : SplitList(names)) {
      // These are about a run that ends, or a launched command.
      if (name == "--duration" || name == "--as-root" || name == "--time-range") continue;
      if (name.starts_with("--")) keys_.emplace(name.substr(2), key);
    }
  }

  std::map<std::string, Key> keys_;
};

}  // namespace

void TargetSettings::Declare(Options& options) {
  target_.Declare(options);
  options.Group("Target that is found again after a restart (as is --cgroup)");
  options.Single(
      "--executable", "PATH",
      [this](const std::string& path) -> Status {
        if (!path.starts_with('/'))
          return FailUsage(fmt::format("'{}' is not an absolute path", path),
                           "`command -v NAME` tells it");
        executable_ = path;
        return {};
      },
      "The processes that run this file");
  options.Text("--process", "NAME", process_, "The processes of this name");
  options.Group("Metrics");
  options.Repeated(
      "--buckets", "TIME[,TIME]",
      [this, bounds = std::vector<Duration>()](const std::string& list) mutable -> Status {
        BG_TRY(AddBounds(list, bounds));
        layout_.buckets = bounds;
        return {};
      },
      "The histograms' upper bounds (default 1us,5us,10us and so on to 10s)");
  options.Repeated(
      "--label,--labels", "NAME=VALUE",
      [this](const std::string& text) { return AddLabel(text, layout_.labels); },
      "A label for all of the target's series");
  options.Single(
      "--max-series", "N",
      [this](const std::string& text) -> Status {
        BG_ASSIGN(layout_.limit, ParseCount(text));
        if (layout_.limit <= kLargestSeriesLimit) return {};
        return FailUsage(fmt::format("{} is more than {}", text, FormatCount(kLargestSeriesLimit)),
                         "choose fewer functions with -P");
      },
      fmt::format("The most series of functions and edges (default {})", kDefaultSeriesLimit));
  trace_.Declare(options);
  DeclareFilters(options, filters_);
}

bool TargetSettings::MayProbe(const std::string& function) const {
  const Selection& selection = trace_.selection();
  const bool is_user_code = !function.starts_with('[') && !function.ends_with("_[k]");
  if (!is_user_code || !filters_.only.empty() || selection.library_calls) return true;
  const auto names_it = [&](const ProbePattern& pattern) { return pattern.text() == function; };
  const auto matches_it = [&](const ProbePattern& pattern) {
    return pattern.matcher().FitOf(function) != NameFit::kNone;
  };
  return std::ranges::none_of(selection.excluded, names_it) &&
         (selection.included.empty() || std::ranges::any_of(selection.included, matches_it));
}

Result<SessionOptions> TargetSettings::Session() const {
  const std::array<bool, 3> given{target_.has_target(), !executable_.empty(), !process_.empty()};
  if (std::ranges::count(given, true) != 1) {
    return FailUsage(has_target() ? "more than one target is named" : "no target is named",
                     "give one of --executable, --process, --cgroup, -p and -a, or a --config file "
                     "that has one of those for each target");
  }
  if (!executable_.empty()) return target_.With(ExecutableTarget(executable_));
  if (!process_.empty()) return target_.With(NamedTarget(process_));
  return target_.Resolve(MissingCgroup::kAwait);
}

Result<LiveRequest> TargetSettings::Request() const {
  BG_TRY(CheckFilters(filters_));
  if (filters_.slower_than && filters_.only.empty())
    return FailUsage("--slower-than needs a function to time here", "name it with -F");
  BG_ASSIGN(SessionOptions session, Session());
  LiveRequest request{.session = std::move(session),
                      .filters = filters_,
                      .looks_for_slow_calls = filters_.slower_than.has_value(),
                      .duration = target_.duration(),
                      .command_line = OwnCommandLine()};
  BG_TRY(trace_.AddTo(request));
  return request;
}

CaptureSettings TargetSettings::ForCapture() const {
  return {[*this] { return Request(); }, layout_,
          [*this](const std::string& function) { return MayProbe(function); }};
}

void TargetSettings::WarnOfUnused() const {
  target_.WarnOfUnused();
  trace_.WarnOfValues("on metrics, which hold no arguments or results");
  if (target_.wants_debuginfod()) WarnUnlessDebuginfodWorks();
}

Result<TargetSettings> SettingsFrom(const TargetConfig& config, const std::string& path) {
  TargetSettings settings;
  ConfigOptions options;
  settings.Declare(options);
  for (const ConfigSetting& setting : config.settings) BG_TRY(options.Apply(setting, path));
  if (const auto request = settings.Request(); !request) {
    return FailAtLine(path, config.line, WithContext(config.name, request.error()).value());
  }
  settings.WarnOfUnused();
  return settings;
}

}  // namespace bg
