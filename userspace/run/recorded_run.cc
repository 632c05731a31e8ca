#include "userspace/run/recorded_run.h"

#include <fmt/core.h>

#include "userspace/base/log.h"
#include "userspace/recording/writer.h"
#include "userspace/run/caveat_collector.h"

namespace bg {
Result<int> RecordRun(LiveRequest request, const std::string& path, const FlightOptions& flight) {
  BG_ASSIGN(const auto file, OutputFile::Create(path, OutputFile::Kind::kRecording));
  Catalog catalog;
  auto run = LiveRun::Open(std::move(request), catalog);
  if (!run) return FailToOpen(run.error());

  std::optional<FlightRecording> latest;
  std::optional<RecordingWriter> writer;
  if (flight.enabled()) {
    latest.emplace(flight, catalog, *file);
  } else {
    writer.emplace(catalog, file->output());
  }
  CaveatCollector caveats(catalog, latest ? static_cast<EventSink&>(*latest) : *writer);
  // The file takes its name once it holds a first block, and from then on outlives us.
  Status written;
  bool is_published = false;
  const auto has_failed = [&] {
    if (writer && written) written = writer->status();
    if (writer && written && !std::exchange(is_published, true)) written = file->Publish();
    return !written;
  };
  (*run)->Capture(caveats, has_failed);
  if (latest) written = latest->Finish();
  if (!has_failed()) {
    caveats.Warn();
    if (writer) {
      LogInfo(fmt::format("wrote {} to {} ({})", caveats.Contents(), path,
                          FormatSize(writer->bytes_written())));
    }
  }
  const int status = (*run)->ExitStatus();
  BG_TRY(written);
  return status;
}

}  // namespace bg
