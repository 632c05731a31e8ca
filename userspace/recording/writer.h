#pragma once

#include "userspace/base/output.h"
#include "userspace/recording/block_encoder.h"

namespace bg {

// Writes a stream as a recording. A first block goes out in OnBegin, then one about every second
// of OnProgress or when it is full, and the last in OnEnd.
class RecordingWriter final : public recording::BlockEncoder {
 public:
  RecordingWriter(const Catalog& catalog, Output& output, recording::BlockLimits limits = {})
      : BlockEncoder(catalog, limits), output_(output) {}

  // The first write that failed. What was written before it can be read.
  const Status& status() const { return status_; }
  uint64_t bytes_written() const { return bytes_written_; }

 private:
  void OnBlock(std::string block, Timestamp /*latest*/) override {
    output_.Write(block);
    status_ = output_.Flush();
    if (status_) bytes_written_ += block.size();
  }

  Output& output_;
  Status status_;
  uint64_t bytes_written_ = 0;
};

}  // namespace bg
