// What the commands that read a recording share: -i, the filters, the progress bar and the
// warnings.
#pragma once

#include <string>

#include "userspace/base/output.h"
#include "userspace/cli/filter_options.h"
#include "userspace/cli/warnings.h"
#include "userspace/recording/reader.h"

namespace bg {

struct InputOptions {
  // -i and the filters. A command that names its recordings otherwise calls DeclareFilters.
  void Declare(Options& options);
  // -i alone.
  void DeclarePath(Options& options);

  // Reads the recording through the filters, and warns of what it is missing. The profile points
  // to `catalog`. If there is a `sink`, it gets the filtered stream too, and if it prints, passing
  // its `output` stops the reading once that has failed.
  Result<Profile> Read(Catalog& catalog, EventSink* sink = nullptr, Output* output = nullptr);

  // Shows the patterns the names in another recording, so that they mean the same in both.
  void AlsoConsider(const std::string& other_path) const;

  std::string path = kDefaultRecording;
  Filters filters;
  std::vector<NamePattern> focus;  // Of a view that is about some functions.
  // Off for a command that calls WarnOfCaveats itself: below a long result they stay in sight.
  bool warns = true;
  uint64_t bytes_read = 0;
};

// The rows of the functions that a user asked about; an error if there is none.
Result<std::vector<FunctionProfile>> FunctionsMatching(const NamePattern& pattern,
                                                       const Profile& profile);

}  // namespace bg
