#include "exporters/gzip_stream.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>

namespace bg {

GzipStream::GzipStream(Output& output) : output_(output), stream_(std::make_unique<z_stream>()) {
  constexpr int kGzipWindow = 15 + 16;
  BG_CHECK(deflateInit2(stream_.get(), Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8,
                        Z_DEFAULT_STRATEGY) == Z_OK);
}

GzipStream::~GzipStream() { deflateEnd(stream_.get()); }

void GzipStream::Write(std::string_view bytes, bool is_last) {
  stream_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream_->avail_in = bytes.size();
  do {
    std::array<char, 16 << 10> block;
    stream_->next_out = reinterpret_cast<Bytef*>(block.data());
    stream_->avail_out = block.size();
    deflate(stream_.get(), is_last ? Z_FINISH : Z_NO_FLUSH);
    output_.Write({block.data(), block.size() - stream_->avail_out});
  } while (stream_->avail_out == 0);
}

}  // namespace bg
