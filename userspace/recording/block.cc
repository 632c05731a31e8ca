#include "userspace/recording/block.h"

#include <fmt/core.h>
#include <xxhash.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace bg::recording {
namespace {

// The first byte is not text, and the last two show a transfer that changed line ends.
constexpr std::string_view kMagic =
    "\x89"
    "BGRPH\r\n";
constexpr int kCompressionLevel = 1;
constexpr size_t kReadSize = 64 << 10;
// Past this, a file with no block in it yet is something else.
constexpr uint64_t kFirstBlockWithin = 16 << 20;

struct BlockHeader {
  char magic[8];
  uint16_t version;
  uint16_t kind;
  uint32_t sequence;
  uint32_t packed_size;
  uint32_t size;
  uint32_t packed_checksum;
  uint32_t header_checksum;
};
static_assert(sizeof(BlockHeader) == 32 && std::endian::native == std::endian::little);

uint32_t Checksum(std::string_view bytes) { return XXH32(bytes.data(), bytes.size(), 0); }

uint32_t Checksum(const BlockHeader& header) {
  return XXH32(&header, offsetof(BlockHeader, header_checksum), 0);
}

}  // namespace

BlockPacker::BlockPacker() : context_(ZSTD_createCCtx(), ZSTD_freeCCtx) { BG_CHECK(context_); }

std::string BlockPacker::Pack(std::string_view payload, uint32_t sequence, uint16_t kind,
                              uint16_t version) {
  std::string block(sizeof(BlockHeader) + ZSTD_compressBound(payload.size()), '\0');
  const size_t packed_size = ZSTD_compressCCtx(context_.get(), &block[sizeof(BlockHeader)],
                                               ZSTD_compressBound(payload.size()), payload.data(),
                                               payload.size(), kCompressionLevel);
  BG_CHECK(!ZSTD_isError(packed_size));
  block.resize(sizeof(BlockHeader) + packed_size);
  BlockHeader header{
      .version = version,
      .kind = kind,
      .sequence = sequence,
      .packed_size = static_cast<uint32_t>(packed_size),
      .size = static_cast<uint32_t>(payload.size()),
      .packed_checksum = Checksum(std::string_view(block).substr(sizeof(BlockHeader)))};
  kMagic.copy(header.magic, sizeof(header.magic));
  header.header_checksum = Checksum(header);
  std::memcpy(block.data(), &header, sizeof(header));
  return block;
}

BlockScanner::BlockScanner(Source source)
    : source_(std::move(source)), context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  BG_CHECK(context_);
}

Result<std::string_view> BlockScanner::Peek(size_t size) {
  while (buffer_.size() - used_ < size) {
    buffer_.erase(0, std::exchange(used_, 0));
    const size_t held = buffer_.size();
    buffer_.resize(held + kReadSize);
    BG_ASSIGN(const size_t count, source_(&buffer_[held], kReadSize));
    buffer_.resize(held + count);
    if (count == 0) break;
  }
  return std::string_view(buffer_).substr(used_, size);
}

void BlockScanner::Skip(size_t size, bool is_damage) {
  used_ += size;
  position_ += size;
  if (is_damage) damaged_bytes_ += size;
}

Result<std::optional<Block>> BlockScanner::Next() {
  while (saw_magic_ || position_ < kFirstBlockWithin) {
    BG_ASSIGN(const std::string_view start, Peek(sizeof(BlockHeader)));
    if (start.empty()) break;
    const bool has_magic = kMagic.starts_with(start.substr(0, kMagic.size()));
    saw_magic_ |= has_magic && position_ == 0;
    BlockHeader header{};
    std::memcpy(&header, start.data(), start.size());
    if (has_magic && start.size() < sizeof(header)) break;
    if (!has_magic || header.header_checksum != Checksum(header)) {
      Skip(std::min(buffer_.find(kMagic[0], used_ + 1), buffer_.size()) - used_, true);
      continue;
    }
    saw_magic_ = true;
    if (header.version > kVersion) {
      return Fail(fmt::format("it has format version {}, and this bpftrace-graph reads up to {}",
                              header.version, kVersion),
                  "open it with the version that wrote it, or a later one");
    }
    if (header.size > kMaxBlockSize || header.packed_size > ZSTD_compressBound(kMaxBlockSize)) {
      Skip(sizeof(header), true);
      continue;
    }
    BG_ASSIGN(const std::string_view whole, Peek(sizeof(header) + header.packed_size));
    const std::string_view packed = whole.substr(sizeof(header));
    if (packed.size() < header.packed_size) break;
    // A header that checks out is trusted for its length, so no byte is hashed twice.
    bool is_whole = Checksum(packed) == header.packed_checksum &&
                    ZSTD_getFrameContentSize(packed.data(), packed.size()) == header.size;
    if (is_whole) {
      payload_.resize(header.size);
      is_whole = ZSTD_decompressDCtx(context_.get(), payload_.data(), payload_.size(),
                                     packed.data(), packed.size()) == header.size;
    }
    Skip(whole.size(), !is_whole);
    if (is_whole)
      return Block{.kind = header.kind,
                   .sequence = header.sequence,
                   .payload = payload_,
                   .version = header.version};
  }
  return std::nullopt;
}

BlockScanner::Source MemorySource(std::string_view bytes) {
  return [bytes](char* buffer, size_t size) mutable -> Result<size_t> {
    const size_t count = bytes.copy(buffer, size);
    bytes.remove_prefix(count);
    return count;
  };
}

}  // namespace bg::recording
