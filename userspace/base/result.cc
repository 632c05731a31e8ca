#include "userspace/base/result.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace bg {

Failure Fail(std::string message, std::string hint) {
  return Failure(Error{.message = std::move(message), .hint = std::move(hint)});
}

Failure FailUsage(std::string message, std::string hint) {
  return Failure(Error{.message = std::move(message), .hint = std::move(hint), .is_usage = true});
}

Failure FailSystem(int code, std::string_view what, std::string hint) {
  return Failure(Error{.message = std::string(what) + ": " + std::generic_category().message(code),
                       .hint = std::move(hint),
                       .code = code});
}

Failure WithContext(std::string_view context, Error error) {
  error.message = std::string(context) + ": " + error.message;
  return Failure(std::move(error));
}

void CheckFailed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "bpftrace-graph: bug at %s:%d: %s does not hold\n", file, line, condition);
  std::abort();
}

}  // namespace bg
