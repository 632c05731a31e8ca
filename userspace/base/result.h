// The one error style: a Result that gains context on the way up and is printed once, with a hint.
#pragma once

#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>

namespace bg {

struct Error {
  std::string message;    // What went wrong: lower case, no full stop.
  std::string hint;       // The next step. May be empty.
  int code = 0;           // The errno behind it, or 0.
  bool is_usage = false;  // The command line is at fault.
};

template <typename T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;
using Failure = tl::unexpected<Error>;

Failure Fail(std::string message, std::string hint = {});
Failure FailUsage(std::string message, std::string hint = {});
// The message becomes "what: strerror(code)".
Failure FailSystem(int code, std::string_view what, std::string hint = {});
// The message becomes "context: message".
Failure WithContext(std::string_view context, Error error);

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace bg

// Returns the error of a failed Result from the enclosing function.
#define BG_TRY(expression)                                \
  do {                                                    \
    if (auto bg_result = (expression); !bg_result) {      \
      return ::bg::Failure(std::move(bg_result.error())); \
    }                                                     \
  } while (false)

// BG_ASSIGN(auto file, Open(path)); assigns the value or returns the error.
#define BG_ASSIGN(target, expression) \
  BG_ASSIGN_AT(BG_JOIN(bg_result_, __LINE__), target, expression)
#define BG_ASSIGN_AT(result, target, expression)                \
  auto result = (expression);                                   \
  if (!result) return ::bg::Failure(std::move(result.error())); \
  target = std::move(*result)
#define BG_JOIN(a, b) BG_JOIN_EXPANDED(a, b)
#define BG_JOIN_EXPANDED(a, b) a##b

// An assertion that stays on in release builds. For our own invariants, never for input.
#define BG_CHECK(condition) \
  (__builtin_expect(!!(condition), 1) ? void() : ::bg::CheckFailed(#condition, __FILE__, __LINE__))
