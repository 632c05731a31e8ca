#pragma once

#include <memory>
#include <string_view>

#include "userspace/base/output.h"

struct z_stream_s;

namespace bg {

// Compresses for speed, not for size.
class GzipStream {
 public:
  explicit GzipStream(Output& output);
  ~GzipStream();

  void Write(std::string_view bytes, bool is_last);

 private:
  Output& output_;
  std::unique_ptr<z_stream_s> stream_;
};

}  // namespace bg
