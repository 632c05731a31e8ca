#include "userspace/model/anomaly.h"

#include <iterator>

namespace bg {
namespace {

constexpr AnomalyInfo kAnomalies[] = {
    {"lost_events", Severity::kWarning,
     "events came faster than they were read; probe fewer functions or raise --buffer-size"},
    {"function_skipped", Severity::kNote,
     "functions could not be probed safely; `bpftrace-graph list` gives each reason"},
    {"probe_refused", Severity::kWarning,
     "the kernel refused a probe, so its function is not traced"},
    {"module_skipped", Severity::kWarning, "a file that a target maps is not traced"},
    {"attached_late", Severity::kWarning,
     "new code ran before its probes were in place, so its first calls may be missing"},
    {"no_symbols", Severity::kNote,
     "a file is stripped, so functions are named by offset; install its debug symbols or pass "
     "--debuginfod"},
    {"stack_too_deep", Severity::kWarning, "calls beyond the depth limit are left out"},
    {"target_crashed", Severity::kNote, "a target was ended by a signal"},
    {"function_muted", Severity::kNote,
     "functions were too hot or too many for the budget, so their figures are estimates; raise "
     "--overhead or pass --exact"},
    {"over_budget", Severity::kWarning,
     "probes that are never muted, such as those of -F, cost more than the budget"},
    {"recording_cut", Severity::kWarning,
     "the recording stops before the run's end; all that was written is shown"},
    {"damaged_block", Severity::kWarning, "part of the recording is damaged and was passed over"},
    {"calls_dropped", Severity::kNote, "calls were dropped to stay within a memory limit"},
    {"lost_samples", Severity::kWarning,
     "samples came faster than they were read; in a profile, lower --frequency"},
    {"feature_missing", Severity::kWarning,
     "this kernel lacks something that was asked for; see `bpftrace-graph doctor`"},
    {"stack_cut_off", Severity::kNote,
     "sampled stacks do not reach their thread's first frame, and start with [cut off]"},
    {"dwarf_skipped", Severity::kNote,
     "a file's DWARF is not loaded, so it has no lines or inlined frames; raise --dwarf-limit"},
    {"process_missed", Severity::kWarning,
     "processes ended before their probes were in place; to see such short ones, launch their "
     "parent under the tracer"},
    {"main_thread_exited", Severity::kNote,
     "a target's main thread has exited, so libraries that it loads afterwards are not traced"},
    {"link_failed", Severity::kWarning,
     "probes could not be put in, so more functions are muted or uncounted than the budget asks "
     "for"},
    {"code_altered", Severity::kWarning,
     "a target's code is not simply its file's, so that file has no probes and its calls are not "
     "counted; its time comes from samples, unless --exact is given"},
    {"debugged", Severity::kWarning,
     "probes were taken out while a debugger was attached, so that gap has no calls; its time "
     "comes from samples, unless --exact is given"},
    {"inconsistent_times", Severity::kWarning,
     "the times in this trace contradict each other, so some of them are wrong; this is a fault of "
     "bpftrace-graph, so please report it"},
};

constexpr AnomalyInfo kUnknownAnomaly = {"unknown", Severity::kWarning,
                                         "a later version of bpftrace-graph noted something"};

}  // namespace

const AnomalyInfo& Describe(Anomaly anomaly) {
  const auto index = static_cast<size_t>(anomaly);
  return index < std::size(kAnomalies) ? kAnomalies[index] : kUnknownAnomaly;
}

}  // namespace bg
