#include "exporters/chrome.h"

#include <charconv>

#include "exporters/escape.h"
#include "exporters/symbol_table.h"
#include "exporters/timeline_sink.h"

namespace bg {
namespace {

// The format knows only threads, so other lanes get ids above any that Linux gives out.
constexpr uint64_t kFirstUnusedTid = 1 << 22;

uint64_t ChromeTid(const Lane& lane) {
  return lane.is_thread() ? lane.track.tid : kFirstUnusedTid + lane.id;
}

void AppendDigits(std::string& text, uint64_t number) {
  char digits[20];
  text.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
}

class ChromeWriter : public TimelineSink {
 public:
  ChromeWriter(const Catalog& catalog, Output& output) : TimelineSink(catalog), output_(output) {}

 private:
  void OnLane(const Lane& lane) override {
    for (const auto& [key, name] :
         {std::pair("process_name", lane.track.program), std::pair("thread_name", lane.Name())}) {
      StartEvent('M', &lane, Duration::zero());
      event_ += fmt::format(R"("name":"{}","args":{{"name":{}}}}})", key, JsonString(name));
      output_.Write(event_);
    }
  }

  void OnSliceBegin(const Lane& lane, const Slice& slice, std::span<const Value> values) override {
    StartEvent('B', &lane, slice.start);
    FinishSlice(slice.function, values);
  }

  void OnSliceEnd(const Lane& lane, const Slice& slice, Duration end,
                  std::span<const Value> values) override {
    StartEvent('E', &lane, end);
    FinishSlice(slice.function, values);
  }

  void OnMark(const Lane* lane, Duration time, const std::string& name,
              const std::string& detail) override {
    StartEvent('i', lane, time);
    event_ += fmt::format(R"("s":"{}","cat":"gap","name":{},"args":{{"detail":{}}}}})",
                          lane != nullptr ? 't' : 'g', JsonString(name), JsonString(detail));
    output_.Write(event_);
  }

  void OnFinish() override { output_.Print("{}\n]}}\n", is_started_ ? "" : kOpening); }

  // There are two of these for each call, so they are not put together by a format string.
  void StartEvent(char phase, const Lane* lane, Duration time) {
    event_ = std::exchange(is_started_, true) ? "," : kOpening;
    event_ += "\n{\"ph\":\"";
    event_ += phase;
    event_ += R"(","pid":)";
    AppendDigits(event_, lane != nullptr ? lane->track.pid : 0);
    event_ += R"(,"tid":)";
    AppendDigits(event_, lane != nullptr ? ChromeTid(*lane) : 0);
    event_ += R"(,"ts":)";
    AppendDigits(event_, time.count() / 1000);
    AppendDigits(event_, time.count() % 1000 + 1000);
    event_[event_.size() - 4] = '.';
    event_ += ',';
  }

  void FinishSlice(FunctionId id, std::span<const Value> values) {
    if (id >= names_.size()) names_.resize(id + 1);
    if (names_[id].empty()) {
      const Function& function = catalog().function(id);
      names_[id] = fmt::format(R"("cat":"{}","name":{})", CategoryOf(function),
                               JsonString(FrameName(function)));
    }
    event_ += names_[id];
    for (const Value& value : values) {
      event_ += &value == values.data() ? R"(,"args":{)" : ",";
      event_ += JsonString(value.name) + ':' + JsonString(FormatValue(value));
    }
    event_ += values.empty() ? "}" : "}}";
    output_.Write(event_);
  }

  static constexpr const char* kOpening = R"({"displayTimeUnit":"ns","traceEvents":[)";

  Output& output_;
  bool is_started_ = false;
  std::string event_;
  std::vector<std::string> names_;  // By function: its "cat" and "name" members.
};

}  // namespace

std::unique_ptr<EventSink> MakeChromeWriter(const Catalog& catalog, Output& output) {
  return std::make_unique<ChromeWriter>(catalog, output);
}

}  // namespace bg
