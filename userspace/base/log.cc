#include "userspace/base/log.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "userspace/base/text.h"

namespace bg {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";

std::atomic<bool> verbose_log;
std::mutex log_mutex;
bool status_shown;

bool IsCapableTerminal(int fd) {
  const char* terminal = std::getenv("TERM");
  return isatty(fd) && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

void WriteLog(std::string text, bool is_status) {
  const std::lock_guard lock(log_mutex);
  if (std::exchange(status_shown, is_status && !text.empty())) text.insert(0, kEraseLine);
  std::fwrite(text.data(), 1, text.size(), stderr);
}

std::string LogLine(std::string_view label, std::string_view colour, std::string_view message) {
  std::string line(label);
  if (WantsColour(STDERR_FILENO)) line = "\033[" + std::string(colour) + "m" + line + "\033[0m";
  return line + " " + Printable(message) + "\n";
}

}  // namespace

void LogInfo(std::string_view message) {
  WriteLog(LogLine("bpftrace-graph:", "2", message), false);
}

void LogWarning(std::string_view message) {
  WriteLog(LogLine("bpftrace-graph: warning:", "1;33", message), false);
}

void LogError(const Error& error) {
  std::string text = LogLine("bpftrace-graph: error:", "1;31", error.message);
  if (!error.hint.empty()) text += LogLine("  hint:", "1;36", error.hint);
  WriteLog(std::move(text), false);
}

void LogDetail(std::string_view message) {
  if (verbose_log) LogInfo(message);
}

void SetVerbose(bool verbose) { verbose_log = verbose; }

void ShowStatus(std::string_view status) {
  if (!IsCapableTerminal(STDERR_FILENO)) return;
  winsize size{};
  const bool has_size = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1;
  WriteLog(Abbreviate(Printable(status), has_size ? size.ws_col - 1 : 79), true);
}

bool WantsColour(int fd) {
  const char* no_colour = std::getenv("NO_COLOR");
  return IsCapableTerminal(fd) && (no_colour == nullptr || *no_colour == '\0');
}

}  // namespace bg
