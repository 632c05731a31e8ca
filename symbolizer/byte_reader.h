#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "userspace/base/units.h"

namespace bg {

// Longer symbol and file names are cut here.
inline constexpr size_t kMaxSymbolNameLength = 16 << 10;

// The NUL-terminated string at `offset` of a string table; empty if that is outside it.
inline std::string_view StringAt(Bytes table, uint64_t offset) {
  if (offset >= table.size()) return {};
  const char* text = reinterpret_cast<const char*>(table.data() + offset);
  return {text, ::strnlen(text, std::min(table.size() - offset, kMaxSymbolNameLength))};
}

// A cursor over untrusted little-endian bytes. A read past the end gives zero, and the reader
// stays failed, so that a parser need only check once after several reads.
class ByteReader {
 public:
  explicit ByteReader(Bytes bytes, uint64_t position = 0) : bytes_(bytes) { Seek(position); }

  bool ok() const { return ok_; }
  bool at_end() const { return position_ == bytes_.size(); }
  size_t position() const { return position_; }
  size_t remaining() const { return bytes_.size() - position_; }

  void SetFailed() {
    ok_ = false;
    position_ = bytes_.size();
  }

  void Seek(uint64_t position) {
    if (!ok_ || position > bytes_.size()) return SetFailed();
    position_ = position;
  }

  Bytes Take(uint64_t size) {
    if (size > remaining()) {
      SetFailed();
      return {};
    }
    position_ += size;
    return bytes_.subspan(position_ - size, size);
  }

  template <typename T>
  T Read() {
    T value{};
    if (const Bytes taken = Take(sizeof(T)); !taken.empty()) {
      std::memcpy(&value, taken.data(), sizeof(T));
    }
    return value;
  }

  uint64_t Uleb() { return Leb(false); }
  int64_t Sleb() { return static_cast<int64_t>(Leb(true)); }

  std::string_view String() {
    const std::string_view text = StringAt(bytes_, position_);
    Take(text.size() + 1);
    return text;
  }

 private:
  uint64_t Leb(bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = Read<uint8_t>();
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte & 0x80) continue;
      if (is_signed && (byte & 0x40) && shift < 57) value |= ~uint64_t{0} << (shift + 7);
      return value;
    }
    SetFailed();
    return 0;
  }

  Bytes bytes_;
  size_t position_ = 0;
  bool ok_ = true;
};

}  // namespace bg
