// Turns events on standard input, one a line, into a recording on standard output, so that a test
// can choose every name and time. tests/live/scripted.py writes the lines. A text is an "x" and
// then its bytes in hexadecimal.
#include <unistd.h>

#include <iostream>
#include <set>

#include "userspace/base/text.h"
#include "userspace/recording/writer.h"

namespace bg {
namespace {

template <typename T = uint64_t>
T NextNumber() {
  uint64_t number = 0;
  BG_CHECK(std::cin >> number);
  return static_cast<T>(number);
}

Timestamp NextTime() { return TimestampFromNs(NextNumber<int64_t>()); }

std::string NextText() {
  std::string word;
  std::string text;
  BG_CHECK(std::cin >> word);
  for (size_t at = 1; at < word.size(); at += 2) {
    text += static_cast<char>(std::stoi(word.substr(at, 2), nullptr, 16));
  }
  return text;
}

// Braced lists are evaluated in order, which is the order of the words on a line.
class ScriptPlayer {
 public:
  explicit ScriptPlayer(Output& output) : writer_(catalog_, output) {}

  void Play(const std::string& verb) {
    if (verb == "enter") {
      writer_.OnEnter({.track = NextNumber<TrackId>(),
                       .function = functions_.at(NextNumber()),
                       .time = NextTime(),
                       .weight = NextNumber<float>(),
                       .values = std::exchange(values_, {})});
    } else if (verb == "exit") {
      writer_.OnExit({.track = NextNumber<TrackId>(),
                      .time = NextTime(),
                      .values = std::exchange(values_, {})});
    } else if (verb == "value") {
      values_.push_back({NextText(), NextNumber<Value::Kind>(), NextNumber(), NextText()});
    } else if (verb == "sample") {
      PlaySample();
    } else if (verb == "gap") {
      writer_.OnGap({NextNumber<TrackId>(), NextTime(), NextNumber()});
    } else if (verb == "notice") {
      writer_.OnNotice({NextNumber<Anomaly>(), NextTime(), 1, NextText()});
    } else if (verb == "mute") {
      writer_.OnMuting({functions_.at(NextNumber()), NextTime()});
    } else if (verb == "function") {
      AddFunction();
    } else if (verb == "track") {
      const auto id = *tracks_.insert(NextNumber<TrackId>()).first;
      writer_.OnTrack(id, {NextNumber<Pid>(), NextNumber<Pid>(), NextText(), NextText()});
    } else if (verb == "word") {
      command_line_.push_back(NextText());
    } else if (verb == "begin") {
      writer_.OnBegin({.tracer_version = "scripted",
                       .command_line = command_line_,
                       .target = NextText(),
                       .host = NextText(),
                       .kernel = "6.12",
                       .cpus = 2,
                       .traces_calls = true,
                       .sample_period = Duration(NextNumber())});
    } else {
      BG_CHECK(verb == "end");
      for (const TrackId id : tracks_) writer_.OnTrackEnd(id);
      writer_.OnEnd({.totals = {.time = NextTime()}});
    }
  }

 private:
  void PlaySample() {
    Sample sample{
        .track = NextNumber<TrackId>(), .time = NextTime(), .span = Duration(NextNumber())};
    std::vector<SampledFrame> frames(NextNumber());
    for (SampledFrame& frame : frames) frame.function = functions_.at(NextNumber());
    sample.frames = frames;
    writer_.OnSample(sample);
  }

  void AddFunction() {
    const std::string path = NextText();
    const Module module{std::string(BaseName(path)), path};
    functions_.push_back(catalog_.Intern(Function{.name = NextText(),
                                                  .module = catalog_.Intern(module),
                                                  .kind = NextNumber<FunctionKind>(),
                                                  .address = 0x1000 + 16 * functions_.size(),
                                                  .source_file = NextText(),
                                                  .source_line = NextNumber<uint32_t>()}));
  }

  Catalog catalog_;
  RecordingWriter writer_;
  std::vector<FunctionId> functions_;
  std::set<TrackId> tracks_;
  std::vector<Value> values_;
  std::vector<std::string> command_line_;
};

}  // namespace
}  // namespace bg

int main() {
  std::ios::sync_with_stdio(false);
  bg::Output output(STDOUT_FILENO, "standard output");
  bg::ScriptPlayer player(output);
  for (std::string verb; std::cin >> verb;) player.Play(verb);
  return output.Flush() ? 0 : 1;
}
