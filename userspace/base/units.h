// Quantities that must not be mixed up, and how people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "userspace/base/result.h"

namespace bg {

using Duration = std::chrono::nanoseconds;
// CLOCK_MONOTONIC, which is also BPF's clock.
using Timestamp = std::chrono::steady_clock::time_point;
// A virtual address: in a process, or as an ELF file's headers give it.
using Address = uint64_t;
enum class FileOffset : uint64_t {};
// A process or thread id in our own PID namespace.
using Pid = int32_t;
using Bytes = std::span<const uint8_t>;

inline Timestamp Now() { return std::chrono::steady_clock::now(); }
constexpr Timestamp TimestampFromNs(int64_t ns) { return Timestamp(Duration(ns)); }
constexpr int64_t ToNs(Timestamp time) { return time.time_since_epoch().count(); }
// For sums of times that a recording gives: a hostile one can claim centuries for each. Two such
// sums can still be added.
constexpr void AddCapped(Duration& sum, Duration time) {
  const Duration room = Duration::max() / 2 - sum;
  sum += time < room ? time : room;
}

// "10s", "1.5ms", "5µs". The unit is one of ns, us, µs, ms, s and m; only zero may go without.
Result<Duration> ParseDuration(std::string_view text);
// "64MB", "512k", "1GiB", "100". Every multiple is a power of 1024.
Result<uint64_t> ParseSize(std::string_view text);

// "850 ns", "12.345 us", "1.500 ms", "2.000 s".
std::string FormatDuration(Duration duration);
// "512 B", "1.5 MB".
std::string FormatSize(uint64_t bytes);
// "1,234,567".
std::string FormatCount(uint64_t count);
// "1 call", "1,200 calls".
std::string CountOf(uint64_t count, std::string_view noun);

}  // namespace bg
