// Reads a recording back as the stream that was written.
//
// The sink can rely on every rule of model/event.h, whatever the file holds. A file that is cut or
// damaged gives all its whole blocks, with a notice. A file that is no recording, is of a later
// version or is past a limit is an error; if the stream had begun by then, it is ended first.
// Only when memory runs out is the stream left as it stands.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "userspace/base/result.h"
#include "userspace/model/event.h"

namespace bg {

inline constexpr const char* kDefaultRecording = "bpftrace-graph.data";

// Called after each block; `size` is 0 for a pipe. Returning false ends the stream as if cut there.
using ReadProgress = std::function<bool(uint64_t bytes_read, uint64_t size)>;

// Sees each function of a recording before the first event is delivered, until it returns false.
using NamePreview = std::function<bool(const Function&, const Catalog&)>;

// "-" is standard input. Names are added to `catalog` before the events that use them.
Status ReadRecording(const std::string& path, Catalog& catalog, EventSink& sink,
                     const ReadProgress& progress = {}, const NamePreview& preview = {});

// The preview alone. It does nothing for a pipe, or for a file that cannot be read.
void PreviewRecording(const std::string& path, const NamePreview& preview);

// The same for a recording in memory.
Status DecodeRecording(std::string_view bytes, Catalog& catalog, EventSink& sink);

}  // namespace bg
