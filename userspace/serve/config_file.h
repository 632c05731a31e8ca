// Reads the exporter's YAML file as far as its shape goes. What a target's keys mean is for the
// command to say, as they are its options.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "userspace/serve/http_server.h"

namespace bg {

inline constexpr size_t kLargestConfig = 256 << 10;
inline constexpr size_t kMostTargets = 64;

struct ConfigValue {
  std::string text;  // KEY=VALUE for an entry of a map.
  int line = 0;

  bool operator==(const ConfigValue& other) const { return text == other.text; }
};

struct ConfigSetting {
  std::string key;  // With - for _.
  std::vector<ConfigValue> values;
  int line = 0;

  bool operator==(const ConfigSetting& other) const {
    return key == other.key && values == other.values;
  }
};

struct TargetConfig {
  std::string name;
  std::vector<ConfigSetting> settings;  // In the order of their keys.
  int line = 0;
};

struct Config {
  std::optional<ListenAddress> listen;
  std::vector<TargetConfig> targets;
};

// An error's message starts with "PATH:LINE: ".
Result<Config> ParseConfig(const std::string& text, const std::string& path);
Result<Config> ReadConfig(const std::string& path);
Failure FailAtLine(const std::string& path, int line, Error error);

}  // namespace bg
