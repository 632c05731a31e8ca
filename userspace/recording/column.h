// The runs of varints that hold a block's events.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace bg::recording {

inline void PutVarint(std::string& column, uint64_t value) {
  for (; value >= 0x80; value >>= 7) column.push_back(static_cast<char>(value | 0x80));
  column.push_back(static_cast<char>(value));
}

inline void PutSized(std::string& column, std::string_view bytes) {
  PutVarint(column, bytes.size());
  column += bytes;
}

// Reading past the end gives zeros and sets failed(), so one check serves a whole event.
class ColumnReader {
 public:
  ColumnReader() = default;
  explicit ColumnReader(std::string_view bytes) : at_(bytes.begin()), end_(bytes.end()) {}

  uint8_t Byte() {
    if (at_ != end_) return *at_++;
    failed_ = true;
    return 0;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = Byte();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    failed_ = true;
    return 0;
  }

  std::string_view Sized() {
    const uint64_t size = Varint();
    failed_ |= size > static_cast<uint64_t>(end_ - at_);
    if (failed_) return {};
    at_ += size;
    return {at_ - size, size};
  }

  bool empty() const { return at_ == end_; }
  bool failed() const { return failed_; }

 private:
  const char* at_ = nullptr;
  const char* end_ = nullptr;
  bool failed_ = false;
};

}  // namespace bg::recording
