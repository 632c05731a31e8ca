#include "exporters/callgrind.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "userspace/base/text.h"
#include "userspace/base/version.h"

#include "userspace/model/figure_text.h"
namespace bg {
namespace {

// Writes a name in full the first time, and by number after that. The number also keeps a name
// that starts with a parenthesis from being taken for one.
class CompressedNames {
 public:
  std::string operator()(const std::string& name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, numbers_.size() + 1);
    return fmt::format("({}){}{}", entry->second, is_new ? " " : "", is_new ? name : "");
  }

 private:
  std::unordered_map<std::string, size_t> numbers_;
};

// The format has no other place for what is known of a function's figures.
std::string EstimateSuffix(const Measures& measures) {
  if (measures.calls_unknown) return " [estimated] [calls not all counted]";
  if (!measures.estimated) return "";
  const std::string interval = FormatInterval(measures);
  return interval.empty() ? " [estimated]" : fmt::format(" [estimated] [calls {}]", interval);
}

class CallgrindWriter {
 public:
  CallgrindWriter(const Profile& profile, Output& output)
      : profile_(profile),
        output_(output),
        with_samples_(profile.has_samples()),
        with_time_(profile.has_calls() || !with_samples_) {}

  void Write() {
    WriteHeader();
    NameFunctions();
    std::unordered_map<FunctionId, std::vector<const Edge*>> edges_from;
    for (const Edge& edge : profile_.edges) edges_from[edge.caller].push_back(&edge);

    WriteRoot();
    for (const FunctionProfile& function : profile_.functions) {
      const Place& place = places_.at(function.function);
      WritePlace("\nob", "fl", "fn", place);
      WriteCosts(place.line, function.measures.self, function.measures.self_samples);
      for (const Edge* edge : edges_from[function.function]) {
        WriteCall(place.line, edge->callee, edge->measures);
      }
    }
  }

 private:
  struct Place {
    std::string object;
    std::string file;
    std::string name;
    uint32_t line = 0;
  };

  void WriteHeader() {
    output_.Print("# callgrind format\nversion: 1\ncreator: bpftrace-graph {}\n", Version());
    if (!profile_.run.target.empty()) output_.Print("cmd: {}\n", Printable(profile_.run.target));
    for (const std::string& caveat : Caveats(profile_)) output_.Print("desc: Note: {}\n", caveat);
    if (std::ranges::any_of(profile_.edges,
                            [](const Edge& edge) { return edge.measures.calls_unknown; })) {
      output_.Write("desc: Note: an edge whose calls were not counted is shown with one\n");
    }
    output_.Print("positions: line\nevents:{}{}\nsummary:", with_time_ ? " Nanoseconds" : "",
                  with_samples_ ? " Samples" : "");
    Measures sum;
    for (const FunctionProfile& function : profile_.functions) {
      sum.self += function.measures.self;
      sum.self_samples += function.measures.self_samples;
    }
    WriteCosts(std::nullopt, sum.self, sum.self_samples);
  }

  // Readers add up functions that share a file and a name, as overloads do here.
  void NameFunctions() {
    std::map<std::pair<std::string, std::string>, int> uses;
    for (const FunctionProfile& row : profile_.functions) {
      const Function& function = profile_.function(row.function);
      const Module& module = profile_.catalog->module(function.module);
      const bool has_source = !function.source_file.empty() && function.source_line != 0;
      Place place{.object = module.name.empty() ? "???" : Printable(module.path),
                  .file = has_source ? Printable(function.source_file) : "???",
                  .name = Printable(FrameName(function)),
                  .line = has_source ? function.source_line : 0};
      if (place.object.empty()) place.object = Printable(module.name);
      if (place.name.empty()) place.name = "???";
      if (const int use = ++uses[{place.file, place.name}]; use > 1) {
        place.name += fmt::format(" ({})", use);
      }
      place.name += EstimateSuffix(row.measures);
      places_[row.function] = std::move(place);
    }
  }

  // Readers take a function's inclusive cost from the calls into it, so outermost frames need a
  // caller too.
  void WriteRoot() {
    if (profile_.nodes.empty()) return;
    WritePlace("\nob", "fl", "fn", {"???", "???", "[root]"});
    std::vector<NodeId> outermost = profile_.nodes[Profile::kRoot].children;
    for (size_t at = 0; at < outermost.size(); ++at) {
      const Node& node = profile_.nodes[outermost[at]];
      if (places_.contains(node.function)) {
        WriteCall(0, node.function, node.measures);
      } else {
        outermost.insert(outermost.end(), node.children.begin(), node.children.end());
      }
    }
  }

  // Readers take the cost after "calls=0" for the caller's own, so an edge that was only sampled,
  // or found on the stack, counts as one call.
  void WriteCall(uint32_t line, FunctionId callee, const Measures& measures) {
    const Place& place = places_.at(callee);
    WritePlace("cob", "cfi", "cfn", place);
    output_.Print("calls={} {}\n", std::max<uint64_t>(measures.calls, 1), place.line);
    WriteCosts(line, measures.total, measures.samples);
  }

  void WritePlace(std::string_view object, std::string_view file, std::string_view name,
                  const Place& place) {
    output_.Print("{}={}\n{}={}\n{}={}\n", object, objects_(place.object), file, files_(place.file),
                  name, names_(place.name));
  }

  void WriteCosts(std::optional<uint32_t> line, Duration time, uint64_t samples) {
    if (line) output_.Print("{}", *line);
    if (with_time_) output_.Print(" {}", time.count());
    if (with_samples_) output_.Print(" {}", samples);
    output_.Write("\n");
  }

  const Profile& profile_;
  Output& output_;
  const bool with_samples_;
  const bool with_time_;
  std::unordered_map<FunctionId, Place> places_;
  CompressedNames objects_;
  CompressedNames files_;
  CompressedNames names_;
};

}  // namespace

void WriteCallgrind(const Profile& profile, Output& output) {
  CallgrindWriter(profile, output).Write();
}

}  // namespace bg
