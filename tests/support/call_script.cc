#include "tests/support/call_script.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <sstream>

#include "userspace/model/muted_functions.h"

namespace bg {
namespace {

class ScriptPlayer {
 public:
  ScriptPlayer(Catalog& catalog, EventSink& sink) : catalog_(catalog), sink_(sink) {}

  void Play(std::string_view script) {
    constexpr std::string_view kSampled = "sampled ";
    is_sampled_ = script.starts_with(kSampled);
    if (is_sampled_) script.remove_prefix(kSampled.size());
    const bool has_samples = script.find("sample:") != std::string_view::npos;
    sink_.OnBegin({.tracer_version = "0.1.0",
                   .command_line = {"bpftrace-graph", "record", "--", "./app"},
                   .target = "./app",
                   .host = "host",
                   .kernel = "6.1.0",
                   .cpus = 2,
                   .wall_clock_ns = 1'700'000'000'000'000'000,
                   .start = kScriptStart,
                   .traces_calls = true,
                   .sample_period = has_samples ? kSamplePeriod : Duration(0),
                   .costs = {Duration(400), Duration(5000), Duration(350)},
                   .samples_muted_functions = is_sampled_});
    std::istringstream words{std::string(script)};
    for (std::string word; words >> word;) PlayWord(word);
    while (!tracks_.empty()) {
      current_ = tracks_.begin()->first;
      EndTrack();
    }
    sink_.OnEnd({.totals = Totals(), .exit_status = 0});
  }

 private:
  static constexpr Duration kSamplePeriod = std::chrono::milliseconds(10);

  struct Stack {
    TrackId id = 0;
    size_t depth = 0;
    Duration cost{};
  };

  void PlayWord(std::string word) {
    const auto take = [&](std::string_view prefix) {
      if (!word.starts_with(prefix)) return false;
      word.erase(0, prefix.size());
      return true;
    };
    if (take("+")) {
      now_ += ParseDuration(word).value();
    } else if (take("cost:")) {
      const Duration cost = ParseDuration(word).value();
      now_ += cost;
      Current().cost += cost;
      totals_.probe_cost += cost;
    } else if (take("@")) {
      current_ = word;
    } else if (take("gap:")) {
      totals_.lost_events += std::stoull(word);
      sink_.OnGap({Current().id, now_, std::stoull(word)});
    } else if (take("mute:")) {
      sink_.OnMuting({.function = Named(word), .time = now_});
      if (is_sampled_) ever_muted_.insert(word);
    } else if (take("unmute:")) {
      sink_.OnMuting({.function = Named(word), .time = now_, .muted = false});
    } else if (take("sample:")) {
      PlaySample(word);
    } else if (take("called:")) {
      PlayCallSample(word);
    } else if (take("estimate:")) {
      PlayEstimate(word);
    } else if (word == "progress") {
      sink_.OnProgress(Totals());
    } else if (word == "crash") {
      sink_.OnNotice({.anomaly = Anomaly::kTargetCrashed, .time = now_, .detail = "SIGSEGV"});
    } else if (word == "end") {
      EndTrack();
    } else if (take("}")) {
      const Ending ending = take("!") ? Ending::kUnwound : take("?") ? Ending::kUnseen : Ending();
      Leave(ending, take("=") ? std::vector{ValueOf("retval", word)} : std::vector<Value>());
    } else {
      const Beginning beginning = take("^")   ? Beginning::kUnderWay
                                  : take("%") ? Beginning::kInSlice
                                              : Beginning::kCalled;
      BG_CHECK(word.ends_with('{') || word.ends_with(';'));
      Call(word.substr(0, word.size() - 1), beginning);
      if (word.ends_with(';')) Leave(Ending::kReturned, {});
    }
  }

  std::vector<SampledFrame> Frames(const std::string& path) {
    std::vector<SampledFrame> frames;
    for (const std::string& name : Split(path, '/')) frames.push_back({Named(name), 7});
    return frames;
  }

  void PlaySample(const std::string& word) {
    const std::vector<std::string> parts = Split(word, '=');
    const std::vector<SampledFrame> frames = Frames(parts[0]);
    const Duration span = parts.size() > 1 ? ParseDuration(parts[1]).value() : kSamplePeriod;
    const std::string calls_track = current_;
    if (is_sampled_ && !EndsInKernel(catalog_, frames)) {
      current_ = (current_.starts_with('g') ? "100" : current_) + "s";
    }
    sink_.OnSample({Current().id, now_, frames, span});
    current_ = calls_track;
  }

  void PlayCallSample(const std::string& word) {
    const std::vector<std::string> parts = Split(word, '*');
    const std::vector<SampledFrame> frames = Frames(parts[0]);
    const uint32_t weight = parts.size() > 1 ? std::stoul(parts[1]) : 1;
    Estimate& next = estimates_[frames.back().function];
    ++next.call_samples;
    next.call_sample_weight += weight;
    sink_.OnCallSample({Current().id, now_, frames, weight});
  }

  void PlayEstimate(const std::string& word) {
    const std::vector<std::string> parts = Split(word, '=');
    std::vector<std::string> figures = Split(parts[1], ',');
    figures.resize(3, std::string(figures[0]));
    const FunctionId function = Named(parts[0]);
    Estimate estimate = std::exchange(estimates_[function], {.since = now_});
    estimate.function = function;
    estimate.since = std::max(estimate.since, kScriptStart);
    estimate.time = now_;
    estimate.calls = std::stod(figures[0]);
    estimate.low = std::stod(figures[1]);
    estimate.high = std::stod(figures[2]);
    sink_.OnEstimate(estimate);
  }

  void Call(std::string name, Beginning beginning) {
    std::vector<Value> values;
    if (const size_t at = name.find('('); at != std::string::npos) {
      for (const std::string& text : Split(name.substr(at + 1, name.size() - at - 2), ',')) {
        values.push_back(ValueOf("arg" + std::to_string(values.size() + 1), text));
      }
      name.resize(at);
    }
    const size_t star = name.find('*');
    const float weight = star == std::string::npos ? 1 : std::stof(name.substr(star + 1));
    Stack& stack = Current();
    ++stack.depth;
    ++totals_.hits;
    sink_.OnEnter(
        {stack.id, Named(name.substr(0, star)), now_, stack.cost, beginning, weight, values});
  }

  void Leave(Ending ending, const std::vector<Value>& values) {
    Stack& stack = Current();
    BG_CHECK(stack.depth-- > 0);
    ++totals_.hits;
    sink_.OnExit({stack.id, now_, stack.cost, ending, values});
  }

  Stack& Current() {
    if (const auto known = tracks_.find(current_); known != tracks_.end()) return known->second;
    TrackId id = 0;
    while (std::any_of(tracks_.begin(), tracks_.end(),
                       [&](const auto& entry) { return entry.second.id == id; })) {
      ++id;
    }
    Track track{.pid = 100, .tid = 100, .program = "app", .thread_name = "app"};
    if (current_.starts_with('g')) {
      track.kind = StackKind::kGoroutine;
      track.number = std::stoi(current_.substr(1));
    } else if (std::stoi(current_) != 100) {
      track.tid = std::stoi(current_);
      track.thread_name = "worker";
    }
    sink_.OnTrack(id, track);
    return tracks_[current_] = {.id = id};
  }

  void EndTrack() {
    while (Current().depth > 0) Leave(Ending::kUnfinished, {});
    sink_.OnTrackEnd(Current().id);
    tracks_.erase(current_);
  }

  FunctionId Named(const std::string& name) {
    if (name == kOffCpuFrame) return catalog_.InternMarker(name, FunctionKind::kOffCpu);
    if (name.starts_with('[')) return catalog_.InternMarker(name);
    Function function{.name = name};
    Module module{.name = "app", .path = "/opt/app", .build_id = "abcd"};
    if (name.starts_with("lib_")) module = {.name = "libz.so.1", .path = "/opt/libz.so.1"};
    if (name.starts_with("plt_")) module = {.name = "[library]"};
    if (name.starts_with("sys_")) function.kind = FunctionKind::kSystemCall;
    if (name.starts_with("vfs_")) function.kind = FunctionKind::kKernel;
    if (function.kind != FunctionKind::kUser) module = {.name = "[kernel]"};
    function.module = catalog_.Intern(module);
    return catalog_.Intern(function);
  }

  Progress Totals() {
    totals_.time = now_;
    totals_.processes = 1;
    totals_.functions = catalog_.function_count();
    totals_.probe_sites = 2 * totals_.functions;
    totals_.partly_watched_functions = ever_muted_.size();
    return totals_;
  }

  static Value ValueOf(const std::string& name, const std::string& text) {
    using enum Value::Kind;
    if (text == "?") return {name, kUnknown};
    if (text.starts_with('"')) return {name, kString, 0, text.substr(1, text.size() - 2)};
    if (text.starts_with("0x")) return {name, kHex, std::stoull(text, nullptr, 16)};
    if (text.starts_with('E')) return {name, kText, 0, text};
    return {name, kSigned, static_cast<uint64_t>(std::stoll(text))};
  }

  static std::vector<std::string> Split(const std::string& text, char separator) {
    std::vector<std::string> parts;
    std::istringstream in(text);
    for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
    return parts;
  }

  Catalog& catalog_;
  EventSink& sink_;
  Timestamp now_ = kScriptStart;
  Progress totals_;
  std::string current_ = "100";
  std::map<std::string, Stack> tracks_;  // A thread's track of samples has an "s" after its name.
  bool is_sampled_ = false;
  std::set<std::string> ever_muted_;
  std::map<FunctionId, Estimate> estimates_;  // What is known of each function's next one.
};

}  // namespace

void PlayScript(std::string_view script, Catalog& catalog, EventSink& sink) {
  ScriptPlayer(catalog, sink).Play(script);
}

void PlayRandomStream(uint64_t seed, size_t events, Catalog& catalog, EventSink& sink,
                      bool sampled) {
  std::mt19937_64 random(seed);
  const auto one_of = [&](const std::vector<std::string>& words) {
    return words[random() % words.size()];
  };
  const auto function = [&] { return "f" + std::to_string(random() % 12); };
  // Only f0 to f7 are muted in a sampled run, so that the others are measured throughout.
  const auto mutable_function = [&] { return "f" + std::to_string(random() % 8); };
  std::map<std::string, std::vector<std::string>> stacks;
  std::set<std::string> muted;
  std::string track = "@100";
  std::ostringstream script;
  const auto add_sampled_word = [&] {
    const std::string name = mutable_function();
    std::string callers;
    for (const std::string& caller : stacks[track]) callers += caller + "/";
    const uint64_t choice = random() % 10;
    if (choice == 0) {
      script << (muted.erase(name) > 0 ? "unmute:" + name : "");
    } else if (muted.insert(name).second) {
      script << "mute:" << name;
    } else if (choice < 6) {
      script << "sample:" << callers << name << one_of({"", "", "/[off-cpu]", "/sys_read"});
      script << one_of({"=100us", "=1ms", "=3s"});
    } else if (choice < 9) {
      script << "called:" << callers << name << one_of({"", "*64"});
    } else {
      script << "estimate:" << name
             << one_of({"=0", "=1000,900,1200", "=7.5,1,20", "=-300,0,-400"});
    }
  };
  if (sampled) script << "sampled ";
  for (size_t i = 0; i < events; ++i) {
    const uint64_t scale = uint64_t{1} << random() % 24;
    script << " +" << random() % scale << "ns ";
    if (sampled && random() % 2 == 0) {
      add_sampled_word();
      continue;
    }
    const uint64_t choice = random() % 100;
    if (choice < 40 || (choice < 80 && stacks[track].empty())) {
      const std::string& name = stacks[track].emplace_back(function());
      script << (muted.contains(name) ? one_of({"^", "%"}) : choice == 0 ? "^" : "") << name;
      script << one_of({"", "", "", "", "", "", sampled ? "" : "*2.5", "(-1,\"\x1b\xff\",0x10,?)"})
             << "{";
    } else if (choice < 80) {
      stacks[track].pop_back();
      script << one_of({"}", "}", "}", "}", "}", "}!", "}?", "}=ENOENT"});
    } else if (choice < 86) {
      script << (track = one_of({"@100", "@101", "@102", "@g1"}));
    } else if (choice < 87) {
      stacks[track].clear();
      script << "end";
    } else if (choice < 90) {
      script << "sample:f0/" << function();
    } else {
      script << one_of({"cost:400ns", "cost:5us", "progress", "+2s progress", "gap:3", "crash",
                        sampled ? "" : "mute:" + function()});
    }
  }
  PlayScript(script.str(), catalog, sink);
}

}  // namespace bg
