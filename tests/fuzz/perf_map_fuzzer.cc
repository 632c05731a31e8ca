// The input is a perf map. It must read the same whole and in pieces.
#include <charconv>

#include "symbolizer/byte_reader.h"
#include "symbolizer/perf_map.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  bg::PerfMap whole;
  whole.Append(text);
  bg::PerfMap pieces;
  const size_t step = data[size / 2] + 1;
  for (size_t at = 0; at < size; at += step) pieces.Append(text.substr(at, step));

  // Any number in the text may be an address.
  for (size_t at = 0; at < size; ++at) {
    const std::string_view digits = text.substr(at, 16);
    bg::Address address = 0;
    if (std::from_chars(digits.begin(), digits.end(), address, 16).ec != std::errc()) continue;
    const std::string_view name = whole.NameAt(address);
    BG_CHECK(name == pieces.NameAt(address));
    BG_CHECK(name.size() <= bg::kMaxSymbolNameLength && name.find('\n') == std::string_view::npos);
  }
  return 0;
}
