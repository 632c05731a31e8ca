// script_to_recording FILE < SCRIPT: writes the run that a script of tests/support/call_script.h
// describes as a recording.
#include <iostream>
#include <iterator>

#include "tests/support/call_script.h"
#include "userspace/base/log.h"
#include "userspace/base/output_file.h"
#include "userspace/recording/writer.h"

namespace {

bg::Status WriteScriptedRecording(const std::string& path) {
  BG_ASSIGN(const auto file, bg::OutputFile::Create(path, bg::OutputFile::Kind::kRecording));
  bg::Catalog catalog;
  bg::RecordingWriter writer(catalog, file->output());
  bg::PlayScript(std::string(std::istreambuf_iterator<char>(std::cin), {}), catalog, writer);
  return file->Publish();
}

}  // namespace

int main(int argc, char** argv) {
  const bg::Status status = argc == 2 ? WriteScriptedRecording(argv[1])
                                      : bg::FailUsage("usage: script_to_recording FILE < SCRIPT");
  if (!status) bg::LogError(status.error());
  return status ? 0 : 1;
}
