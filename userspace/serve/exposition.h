// Metrics in Prometheus's text format. docs/prometheus.md lists them.
#pragma once

#include <optional>

#include "userspace/base/output.h"
#include "userspace/serve/target_metrics.h"

namespace bg {

inline constexpr const char* kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

void WriteTargetMetrics(std::span<const TargetMetrics* const> targets, Output& output);

// Those of this process. `is_config_current` is unset if there is no config file.
void WriteExporterMetrics(std::optional<bool> is_config_current, Output& output);

}  // namespace bg
