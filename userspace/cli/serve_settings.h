// One target of `serve`. The command line and the config file set it through the same options.
#pragma once

#include "userspace/cli/trace_options.h"
#include "userspace/run/serve_capture.h"
#include "userspace/serve/config_file.h"
#include "userspace/serve/series.h"

namespace bg {

class TargetSettings {
 public:
  void Declare(Options& options);

  bool has_target() const {
    return target_.has_target() || !executable_.empty() || !process_.empty();
  }
  const SeriesLayout& layout() const { return layout_; }
  // False if the function is certain to be left out.
  bool MayProbe(const std::string& function) const;

  // For one session. It touches no process, so it also serves to check the settings.
  Result<LiveRequest> Request() const;
  CaptureSettings ForCapture() const;
  void WarnOfUnused() const;

 private:
  Result<SessionOptions> Session() const;

  TargetOptions target_;
  std::string executable_;
  std::string process_;
  TraceOptions trace_;
  Filters filters_;
  SeriesLayout layout_;
};

// `path` is that of the config file, for messages.
Result<TargetSettings> SettingsFrom(const TargetConfig& config, const std::string& path);

}  // namespace bg
