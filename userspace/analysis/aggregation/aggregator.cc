#include "userspace/analysis/aggregation/aggregator.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

namespace bg {
namespace {

constexpr size_t kListedThreads = 4096;
constexpr size_t kKeptDetails = 8;
constexpr size_t kSampledFrameLimit = 4'000'000;
// How far up the stack a call with no path looks for another call of its function.
constexpr size_t kRecursionLookBack = 256;
// Stand-ins for the markers that a snapshot names.
constexpr FunctionId kProgramPath = ~FunctionId{0};
constexpr FunctionId kMorePaths = kProgramPath - 1;

uint64_t RoundedCount(double value) { return std::llround(std::clamp(value, 0.0, 0x1p61)); }

// Sums are real numbers because weights are. They are exact up to 104 days of nanoseconds.
struct Sums {
  double calls = 0;
  double time = 0;
  double self_samples = 0;
  double endings[4] = {};
  uint64_t under_way = 0;
  bool estimated = false;

  void Add(const Span& span, Duration duration, Ending ending) {
    time += span.weight == 1 ? static_cast<double>(duration.count()) : span.weighted_ns;
    estimated |= span.weight != 1;
    if (span.beginning == Beginning::kUnderWay) {
      ++under_way;
      return;
    }
    calls += span.weight;
    endings[static_cast<size_t>(ending)] += span.weight;
  }

  Measures Rounded() const {
    const auto ended = [&](Ending how) { return RoundedCount(endings[static_cast<size_t>(how)]); };
    return {.calls = RoundedCount(calls),
            .total = Duration(RoundedCount(time)),
            .self_samples = RoundedCount(self_samples),
            .under_way = under_way,
            .unwound = ended(Ending::kUnwound),
            .unfinished = ended(Ending::kUnfinished),
            .unseen_ends = ended(Ending::kUnseen),
            .estimated = estimated};
  }
};

struct FunctionSums {
  Histogram latency;
  std::optional<SlowestCall> slowest;
  // Of calls and samples that have no path of their own.
  Sums pathless;
  double pathless_self = 0;
  double pathless_samples = 0;
};

struct PathSums {
  FunctionId function = 0;
  NodeId parent = 0;
  // Loops call the same function again and again, so the last answer often saves a look-up.
  FunctionId last_callee = kProgramPath;
  NodeId last_child = 0;
  FunctionSums* of_function = nullptr;
  Sums sums;
  uint64_t lost_events = 0;
};

// Whole numbers for a series of real ones, carrying each remainder so that their sum is kept.
class CarriedRounding {
 public:
  uint64_t operator()(double value) {
    if (value == 0) return 0;
    const uint64_t whole = RoundedCount(remainder_ += value);
    remainder_ -= static_cast<double>(whole);
    return whole;
  }

 private:
  double remainder_ = 0;
};

}  // namespace

struct Aggregator::State {
  struct TrackState {
    NodeId program = 0;
    Pid tid = 0;
  };

  NodeId Child(NodeId parent, FunctionId function) {
    if (paths[parent].last_callee == function) return paths[parent].last_child;
    const auto known = children.find(uint64_t{parent} << 32 | function);
    const NodeId child = known != children.end() ? known->second : AddChild(parent, function);
    paths[parent].last_callee = function;
    paths[parent].last_child = child;
    return child;
  }

  NodeId AddChild(NodeId parent, FunctionId function) {
    if (paths[parent].function == kMorePaths) return parent;
    if (paths.size() >= path_limit) function = kMorePaths;
    const auto [entry, is_new] =
        children.try_emplace(uint64_t{parent} << 32 | function, paths.size());
    if (is_new) {
      paths.push_back({.function = function,
                       .parent = parent,
                       .of_function = function == kMorePaths ? nullptr : &functions[function]});
    }
    return entry->second;
  }

  void AddPathlessSample(const Sample& sample, size_t first_pathless, double count) {
    std::set<FunctionId> seen;
    for (size_t i = 0; i < sample.frames.size(); ++i) {
      const FunctionId function = sample.frames[i].function;
      if (seen.insert(function).second && i >= first_pathless) {
        functions[function].pathless_samples += count;
      }
    }
    functions[sample.frames.back().function].pathless.self_samples += count;
  }

  void AddSampledStack(const Sample& sample, double count) {
    const NodeId program = tracks[sample.track].program;
    std::string key(reinterpret_cast<const char*>(&program), sizeof(program));
    key.append(reinterpret_cast<const char*>(sample.frames.data()), sample.frames.size_bytes());
    auto known = stack_index.find(key);
    if (known == stack_index.end()) {
      if (sampled_frames + sample.frames.size() > kSampledFrameLimit) return;
      sampled_frames += sample.frames.size();
      known = stack_index.emplace(std::move(key), stack_counts.size()).first;
      stack_counts.push_back(0);
      head.sampled_stacks.push_back({.program = program_names[program],
                                     .frames = {sample.frames.begin(), sample.frames.end()}});
    }
    stack_counts[known->second] += count;
  }

  // Turns paths into nodes, and returns the markers that it had to name.
  std::vector<FunctionId> MakeNodes(const std::vector<PathSums>& all, Profile& profile) const {
    std::set<NodeId> programs_seen;
    bool needs_markers = false;
    for (const PathSums& path : all) {
      if (all[path.parent].function == kProgramPath) programs_seen.insert(path.parent);
      needs_markers |= path.function == kMorePaths || programs_seen.size() > 1;
    }
    const auto own_catalog = needs_markers ? std::make_shared<Catalog>(*head.catalog) : nullptr;
    if (own_catalog) profile.catalog = (profile.own_catalog = own_catalog).get();

    std::set<FunctionId> markers;
    std::vector<NodeId> node_of(all.size(), Profile::kRoot);
    CarriedRounding round_samples;
    profile.nodes.reserve(all.size());
    profile.nodes.emplace_back();
    for (NodeId id = 1; id < all.size(); ++id) {
      const PathSums& path = all[id];
      Node node{.function = path.function,
                .parent = node_of[path.parent],
                .measures = path.sums.Rounded(),
                .lost_events = path.lost_events};
      const bool is_program = path.function == kProgramPath;
      if (is_program && (programs_seen.size() < 2 || !programs_seen.contains(id))) {
        profile.nodes[Profile::kRoot].lost_events += path.lost_events;
        continue;
      }
      if (path.of_function == nullptr) {
        node.function =
            own_catalog->InternMarker(is_program ? program_names.at(id) : kMorePathsFrame);
        markers.insert(node.function);
      }
      node.measures.self_samples = round_samples(path.sums.self_samples);
      node.measures.estimated |= muted.contains(path.function);
      node_of[id] = profile.nodes.size();
      profile.nodes[node.parent].children.push_back(node_of[id]);
      profile.nodes.push_back(std::move(node));
    }
    return {markers.begin(), markers.end()};
  }

  void CompleteFunctions(Profile& profile) const {
    std::vector<FunctionProfile> in_tree = std::exchange(profile.functions, {});
    auto next = in_tree.begin();
    for (const auto& [function, sums] : functions) {
      const bool has_path = next != in_tree.end() && next->function == function;
      FunctionProfile& row = profile.functions.emplace_back(
          has_path ? std::move(*next++) : FunctionProfile{.function = function});
      row.latency = sums.latency;
      row.slowest = sums.slowest;
      Measures pathless = sums.pathless.Rounded();
      pathless.self = Duration(RoundedCount(sums.pathless_self));
      pathless.samples = RoundedCount(sums.pathless_samples);
      pathless.self_estimated = pathless.estimated |= muted.contains(function);
      AddOwn(row.measures, pathless);
      AddInclusive(row.measures, pathless);
      profile.pathless_calls += pathless.calls;
    }
  }

  size_t path_limit = 0;
  Profile head;  // The parts of a snapshot that need no deriving.
  // The root, then a path for each program, and below those the calls.
  std::vector<PathSums> paths{1};
  absl::flat_hash_map<uint64_t, NodeId> children;
  std::map<FunctionId, FunctionSums> functions;
  std::unordered_map<std::string, NodeId> programs;
  std::unordered_map<NodeId, std::string> program_names;
  std::vector<TrackState> tracks;
  std::map<std::pair<Pid, Pid>, size_t> thread_index;
  std::unordered_map<std::string, size_t> stack_index;
  std::vector<double> stack_counts;
  size_t sampled_frames = 0;
  std::set<FunctionId> muted;
  double subtracted_cost = 0;
};

Aggregator::Aggregator(const Catalog& catalog, size_t path_limit)
    : state_(std::make_unique<State>()) {
  state_->path_limit = path_limit;
  state_->head.catalog = &catalog;
}

Aggregator::~Aggregator() = default;

void Aggregator::OnBegin(const Run& run) { state_->head.run = run; }

void Aggregator::OnTrack(TrackId id, const Track& track) {
  State& state = *state_;
  const auto [program, is_new] = state.programs.try_emplace(track.program, state.paths.size());
  if (is_new) {
    state.program_names[program->second] = track.program;
    state.paths.push_back({.function = kProgramPath});
  }
  if (id >= state.tracks.size()) state.tracks.resize(id + 1);
  state.tracks[id] = {.program = program->second, .tid = track.tid};

  std::vector<Track>& threads = state.head.threads;
  const auto listed = state.thread_index.find({track.pid, track.tid});
  if (listed != state.thread_index.end()) {
    if (track.kind == StackKind::kThread) threads[listed->second] = track;
  } else if (threads.size() < kListedThreads) {
    state.thread_index[{track.pid, track.tid}] = threads.size();
    threads.push_back(track);
  }
}

void Aggregator::OnSpanBegin(Span& span, const Span* parent) {
  State& state = *state_;
  span.tag = state.Child(parent != nullptr ? parent->tag : state.tracks[span.track].program,
                         span.function);
}

void Aggregator::OnSpanEnd(const Span& span, const Span* parent) {
  State& state = *state_;
  PathSums& path = state.paths[span.tag];
  if (parent == nullptr) {
    state.subtracted_cost += static_cast<double>((span.end - span.start - span.duration).count());
  }
  if (parent == nullptr || parent->tag != span.tag) path.sums.Add(span, span.duration, span.ending);

  FunctionSums* function = path.of_function;
  if (function == nullptr) {
    function = &state.functions[span.function];
    const auto callers = OpenSpans(span.track).first(span.depth);
    const auto near = callers.last(std::min(callers.size(), kRecursionLookBack));
    const bool is_recursive = std::any_of(near.begin(), near.end(), [&](const Span& caller) {
      return caller.function == span.function;
    });
    function->pathless.Add(span, is_recursive ? Duration(0) : span.duration, span.ending);
    function->pathless_self += static_cast<double>(span.self.count()) * span.weight;
  }
  if (!span.is_whole()) return;
  function->latency.Add(span.duration, span.weight);
  if (!function->slowest || span.duration > function->slowest->duration) {
    function->slowest = {state.tracks[span.track].tid, span.start, span.duration};
  }
}

void Aggregator::OnGap(const Gap& gap) {
  const auto open = OpenSpans(gap.track);
  const NodeId path = open.empty() ? state_->tracks[gap.track].program : open.back().tag;
  state_->paths[path].lost_events += gap.lost_events;
  state_->head.lost_events += gap.lost_events;
}

void Aggregator::OnSample(const Sample& sample) {
  if (sample.frames.empty()) return;
  State& state = *state_;
  const auto period = static_cast<double>(state.head.run.sample_period.count());
  const double count = period > 0 ? static_cast<double>(sample.span.count()) / period : 1;
  NodeId path = state.tracks[sample.track].program;
  for (size_t i = 0; i < sample.frames.size(); ++i) {
    path = state.Child(path, sample.frames[i].function);
    if (state.paths[path].function != kMorePaths) continue;
    state.AddPathlessSample(sample, i, count);
    break;
  }
  state.paths[path].sums.self_samples += count;
  state.AddSampledStack(sample, count);
}

void Aggregator::OnNotice(const Notice& notice) {
  std::vector<AnomalySummary>& all = state_->head.anomalies;
  auto summary = std::find_if(all.begin(), all.end(),
                              [&](const auto& known) { return known.anomaly == notice.anomaly; });
  if (summary == all.end()) summary = all.insert(all.end(), {.anomaly = notice.anomaly});
  summary->count += notice.count;
  if (!notice.detail.empty() && summary->details.size() < kKeptDetails) {
    summary->details.push_back(notice.detail);
  }
}

void Aggregator::OnMuting(const Muting& muting) {
  if (muting.muted && state_->muted.insert(muting.function).second) {
    state_->head.muted.push_back(muting.function);
  }
}

void Aggregator::OnProgress(const Progress& progress) { state_->head.outcome.totals = progress; }

void Aggregator::OnEnd(const Outcome& outcome) { state_->head.outcome = outcome; }

Profile Aggregator::Snapshot() const {
  const State& state = *state_;
  Profile profile = state.head;
  profile.lost_events = std::max(profile.lost_events, profile.outcome.totals.lost_events);
  CarriedRounding round_samples;
  for (size_t i = 0; i < state.stack_counts.size(); ++i) {
    profile.sampled_stacks[i].samples = round_samples(state.stack_counts[i]);
  }

  std::vector<PathSums> paths = state.paths;
  double subtracted_cost = state.subtracted_cost;
  const Timestamp now = std::max(latest_call_time(), profile.outcome.totals.time);
  for (TrackId track = 0; track < state.tracks.size(); ++track) {
    for (const Span& span : OpenSpans(track)) {
      const Duration duration = DurationSoFar(span, now);
      paths[span.tag].sums.Add(span, duration, Ending::kUnfinished);
      if (span.depth == 0) {
        subtracted_cost += static_cast<double>((now - span.start - duration).count());
      }
      if (paths[span.tag].function == kMorePaths) break;
    }
  }
  profile.subtracted_cost = Duration(RoundedCount(subtracted_cost));

  const std::vector<FunctionId> markers = state.MakeNodes(paths, profile);
  DeriveFigures(profile, markers);
  state.CompleteFunctions(profile);
  return profile;
}

}  // namespace bg
