// A recording is a run of blocks, each compressed and checksummed, and each findable by its header.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "userspace/base/result.h"
#include "userspace/recording/format.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace bg::recording {

class BlockPacker {
 public:
  BlockPacker();

  // The block as it is in the file.
  std::string Pack(std::string_view payload, uint32_t sequence, uint16_t kind = kEventsBlock,
                   uint16_t version = kVersion);

 private:
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_;
};

struct Block {
  uint16_t kind = 0;
  uint32_t sequence = 0;
  std::string_view payload;  // Valid until the next block is read.
  uint16_t version = kVersion;
};

// Finds the blocks that are whole, and passes over everything else.
class BlockScanner {
 public:
  // Fills as much of the buffer as it likes, and returns how much; 0 at the end.
  using Source = std::function<Result<size_t>(char* buffer, size_t size)>;

  explicit BlockScanner(Source source);

  // Nothing at the end. Fails if the source does, or at a block of a later version.
  Result<std::optional<Block>> Next();

  uint64_t position() const { return position_; }
  // Bytes that were in no whole block, except those of a last block that is only cut short.
  uint64_t damaged_bytes() const { return damaged_bytes_; }
  // Whether anything so far looked like a block, or like the start of one.
  bool saw_magic() const { return saw_magic_; }

 private:
  // The next `size` bytes, or all that are left.
  Result<std::string_view> Peek(size_t size);
  void Skip(size_t size, bool is_damage);

  Source source_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  std::string buffer_;
  size_t used_ = 0;
  std::string payload_;
  uint64_t position_ = 0;
  uint64_t damaged_bytes_ = 0;
  bool saw_magic_ = false;
};

// `bytes` must outlive it.
BlockScanner::Source MemorySource(std::string_view bytes);

}  // namespace bg::recording
