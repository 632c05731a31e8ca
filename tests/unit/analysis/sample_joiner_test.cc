#include "userspace/analysis/stacks/sample_joiner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "tests/unit/analysis/rebuilder.h"

namespace bg {
namespace {

using testing::ElementsAre;

class JoinedSamples : public testing::Test, public Rebuilder {
 protected:
  JoinedSamples()
      : Rebuilder(Coverage::kAll,
                  {.shows_library = [](const Module& module) { return module.path != "/libc"; }}) {
    builder.samples().OnTrack(0, {.pid = 1, .tid = 1});
  }

  // A frame is a letter, or "module:name". Returns the path that the stream gets, if any.
  std::string Joined(const std::string& stack) {
    std::vector<SampledFrame> frames;
    std::istringstream words(stack);
    for (std::string word; words >> word;) {
      const size_t colon = word.find(':');
      const std::string path = word.size() == 1 ? LetterProbes::kPath : "/" + word.substr(0, colon);
      frames.push_back({catalog.Intern(
          Function{word.substr(colon + 1), catalog.Intern(Module{.path = path}),
                   path == "/kernel" ? FunctionKind::kKernel : FunctionKind::kUser,
                   word.size() == 1 ? static_cast<Address>(word[0]) : Address{0x1000}})});
    }
    log.words.clear();
    builder.samples().OnSample({0, now, frames, std::chrono::milliseconds(1)});
    return log.words.substr(log.words.find(':') + 1);
  }
};

TEST_F(JoinedSamples, OfUserFramesOnlyTracedFunctionsAreKept) {
  EXPECT_EQ(Joined("libc:start m letters:unselected a libc:read kernel:vfs_read"), "m/a/vfs_read");
  EXPECT_EQ(Joined("libc:start libz:deflate kernel:fault"), "");
}

TEST_F(JoinedSamples, ASplitOffPartIsItsFunction) {
  EXPECT_EQ(Joined("m a A b"), "m/a/b");
  EXPECT_EQ(Joined("m A"), "m/a");
}

TEST_F(JoinedSamples, LibraryFramesAreKeptOnlyBelowAMutedFunction) {
  EXPECT_EQ(Joined("m a libz:deflate libz:crc"), "m/a");
  Cover('m', Coverage::kNone);
  EXPECT_EQ(Joined("m a libz:deflate libz:crc"), "m/a");
  Cover('a', Coverage::kNone);
  EXPECT_EQ(Joined("m a libz:deflate libz:crc kernel:fault"), "m/a/deflate/crc/fault");
  EXPECT_THAT(Mutings(), ElementsAre("1000 mute:m", "1000 mute:a", "0 mute:deflate", "0 mute:crc"));
  Cover('a', Coverage::kAll);
  EXPECT_EQ(Joined("m a libz:deflate"), "m/a");
}

TEST_F(JoinedSamples, StubsHiddenLibrariesAndTheRestOfAProbedFileAreNoLibraryFrames) {
  Cover('a', Coverage::kNone);
  EXPECT_EQ(Joined("a letters:unselected libz:deflate libz:memcpy@plt libc:memcpy"), "a/deflate");
}

TEST_F(JoinedSamples, ALibraryThatCallsBackIsLeftOutAsItIsFromCalls) {
  Cover('a', Coverage::kNone);
  EXPECT_EQ(Joined("a libz:deflate b"), "a/b");
  EXPECT_THAT(Mutings(), ElementsAre("1000 mute:a"));
}

TEST_F(JoinedSamples, AFunctionWithNoPlanIsMutedUntilItHasOneAndIsArmed) {
  EXPECT_EQ(Joined("m z libz:deflate"), "m/z/deflate");
  PlanTheRest();
  now += std::chrono::microseconds(6);
  Cover('z', Coverage::kAll);
  EXPECT_EQ(Joined("m z libz:deflate"), "m/z");
  EXPECT_THAT(Mutings(), ElementsAre("0 mute:z", "0 mute:deflate", "7000 unmute:z"));
}

TEST_F(JoinedSamples, TheFunctionsOfAFileThatHasGoneAreForgotten) {
  EXPECT_EQ(Joined("m a"), "m/a");
  builder.OnProbesRemoved(*Traced('a').set);
  EXPECT_EQ(Joined("m a"), "");
}

}  // namespace
}  // namespace bg
