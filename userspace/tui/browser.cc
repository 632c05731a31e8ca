#include "userspace/tui/browser.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <limits>
#include <numeric>

namespace bg {
namespace {

// A path starts unfolded if it has a twentieth of the whole.
constexpr uint64_t kUnfoldedShare = 20;
constexpr int64_t kAllRows = std::numeric_limits<int32_t>::max();

struct Sortable {
  FunctionId function;
  const Measures& measures;
  const Histogram& latency;
};

}  // namespace

void Browser::Show(Profile profile, bool is_live) {
  profile_ = std::move(profile);
  caveats_ = Caveats(profile_);
  is_live_ = is_live;
  paused_ &= is_live;
  for (const View view : {kGraph, kFunctions}) {
    Pane& pane = panes_[view];
    pane.columns = FigureColumns(profile_, view == kFunctions);
    pane.sorted_by = std::min(pane.sorted_by, pane.columns.size());
  }
  ListPaths();
  ListFunctions();
}

template <typename Figures>
void Browser::Sort(const Pane& pane, std::vector<uint32_t>& ids, Figures figures) const {
  const auto comes_first = [&](const Sortable& left, const Sortable& right) {
    if (pane.sorted_by == pane.columns.size()) {
      return profile_.function(left.function).name < profile_.function(right.function).name;
    }
    const auto value = pane.columns[pane.sorted_by].value;
    return value(left.measures, left.latency) > value(right.measures, right.latency);
  };
  std::ranges::stable_sort(ids, comes_first, figures);
  if (pane.reversed) std::ranges::reverse(ids);
}

void Browser::ListPaths() {
  Pane& pane = panes_[kGraph];
  const Histogram none;
  const auto figures = [&](NodeId id) {
    return Sortable{profile_.nodes[id].function, profile_.nodes[id].measures, none};
  };
  const auto weight = [&](NodeId id) {
    return pane.columns[0].value(profile_.nodes[id].measures, none);
  };
  // Most of a server's time is a wait, so a share of the samples on a CPU counts too.
  const auto starts_unfolded = [&](NodeId id) {
    const uint64_t samples = profile_.nodes[id].measures.samples;
    return weight(id) >= weight(Profile::kRoot) / kUnfoldedShare ||
           (samples > 0 &&
            samples >= profile_.nodes[Profile::kRoot].measures.samples / kUnfoldedShare);
  };
  for (Node& node : profile_.nodes) Sort(pane, node.children, figures);

  std::vector<Outline::Item> items;
  std::vector<uint64_t> keys;
  const auto enter = [&](NodeId id) {
    const FunctionId function = profile_.nodes[id].function;
    if (id == Profile::kRoot) return keys.push_back(0);
    const auto depth = static_cast<uint32_t>(keys.size() - 1);
    keys.push_back((std::rotl(keys.back(), 31) + function + 1) * 0x9e3779b97f4a7c15);
    items.push_back({id, depth, keys.back(), function, starts_unfolded(id)});
  };
  WalkTree(profile_.nodes, Profile::kRoot, enter, [&](NodeId) { keys.pop_back(); });
  pane.outline.Replace(std::move(items));
}

void Browser::ListFunctions() {
  Pane& pane = panes_[kFunctions];
  std::vector<uint32_t> ids(profile_.functions.size());
  std::iota(ids.begin(), ids.end(), 0);
  Sort(pane, ids, [&](uint32_t id) {
    const FunctionProfile& row = profile_.functions[id];
    return Sortable{row.function, row.measures, row.latency};
  });
  std::vector<Outline::Item> items;
  for (const uint32_t id : ids) {
    const FunctionId function = profile_.functions[id].function;
    items.push_back({.id = id, .key = function, .function = function});
  }
  pane.outline.Replace(std::move(items));
}

void Browser::Resort(size_t columns_on, bool reverse) {
  if (view_ != kGraph && view_ != kFunctions) return;
  Pane& pane = panes_[view_];
  pane.sorted_by = (pane.sorted_by + columns_on) % (pane.columns.size() + 1);
  pane.reversed = reverse && !pane.reversed;
  if (view_ == kGraph) return ListPaths();
  pane.outline.Rewind();
  ListFunctions();
}

void Browser::OpenSlowestCall() {
  const Outline::Item* current = panes_[view_].outline.current();
  if (current == nullptr) return;
  // A program's name has an id that the stream may since have given to a function.
  const bool is_marker = FunctionInView(current->function).kind == FunctionKind::kMarker;
  const CallTree* tree = is_marker ? nullptr : slowest_.Find(current->function);
  if (tree == nullptr) {
    message_ = "No call of this function was seen from start to end.";
    return;
  }
  call_ = *tree;
  std::ranges::sort(call_.calls, {}, &KeptCall::order);
  const KeptCall& whole = call_.calls.front();
  std::vector<Outline::Item> items;
  for (uint32_t id = 0; id < call_.calls.size(); ++id) {
    const KeptCall& call = call_.calls[id];
    items.push_back({id, call.depth - whole.depth, id, call.function,
                     call.duration >= whole.duration / kUnfoldedShare});
  }
  panes_[kCall] = {};
  panes_[kCall].outline.Replace(std::move(items));
  if (view_ != kCall) came_from_ = std::exchange(view_, kCall);
}

// Goes to the function's weightiest path.
void Browser::ShowInGraph() {
  const Outline::Item* current = panes_[view_].outline.current();
  if (current == nullptr) return;
  const auto weight = [&](const Node& node) {
    return std::tuple(node.function == current->function, node.measures.total,
                      node.measures.samples);
  };
  const auto best =
      std::ranges::max_element(profile_.nodes.begin() + 1, profile_.nodes.end(), {}, weight);
  const auto is_best = [&](const Outline::Item& item) {
    return item.id == best - profile_.nodes.begin() && item.function == current->function;
  };
  if (panes_[kGraph].outline.Find(is_best, true, 0)) view_ = kGraph;
}

// A call may name functions that came after the profile was taken.
const Function& Browser::FunctionInView(FunctionId id) const {
  return view_ == kCall ? catalog_.function(id) : profile_.function(id);
}

bool Browser::Matches(FunctionId function) const {
  const auto same = [](uint8_t left, uint8_t right) {
    return std::tolower(left) == std::tolower(right);
  };
  const std::string name = FrameName(FunctionInView(function));
  return !query_.empty() &&
         std::search(name.begin(), name.end(), query_.begin(), query_.end(), same) != name.end();
}

void Browser::Search(bool forward, size_t skip) {
  const auto matches = [this](const Outline::Item& item) { return Matches(item.function); };
  if (!query_.empty() && !panes_[view_].outline.Find(matches, forward, skip))
    message_ = "No match.";
}

void Browser::OnSearchKey(int key) {
  if (key == '\n' || key == kEscapeKey) is_typing_ = false;
  if (key == kEscapeKey) query_.clear();
  if (key == kBackspaceKey) {
    while (!query_.empty() && (query_.back() & 0xc0) == 0x80) query_.pop_back();
    if (!query_.empty()) query_.pop_back();
  }
  if (key >= ' ' && key <= 0xff) query_ += static_cast<char>(key);
  Search(true, 0);
}

void Browser::Move(int64_t rows) {
  Pane& pane = panes_[view_];
  if (!shows_text()) return pane.outline.Move(rows);
  pane.first_line = std::max<int64_t>(static_cast<int64_t>(pane.first_line) + rows, 0);
}

void Browser::OnOutlineKey(int key) {
  Outline& outline = panes_[view_].outline;
  switch (key) {
    case kLeftKey:
    case 'h':
      return outline.Fold();
    case kRightKey:
    case 'l':
      return outline.Unfold();
    case '\n':
    case ' ':
      return view_ == kFunctions ? OpenSlowestCall() : outline.Toggle();
    case 'e':
    case 'c':
      return outline.SetAllOpen(key == 'e');
    case 's':
      return Resort(1, false);
    case 'r':
      return Resort(0, true);
    case 'w':
      return OpenSlowestCall();
    case 'g':
      return ShowInGraph();
    case '/':
      is_typing_ = true;
      return query_.clear();
    case 'n':
    case 'N':
      return Search(key == 'n', 1);
    default:
      return;
  }
}

bool Browser::OnKey(int key) {
  if (key == kResizeKey) return true;
  message_.clear();
  if (is_typing_) {
    OnSearchKey(key);
    return true;
  }
  const auto page = static_cast<int64_t>(page_);
  const std::pair<int, int64_t> moves[] = {{kUpKey, -1},          {'k', -1},
                                           {kDownKey, 1},         {'j', 1},
                                           {kPageUpKey, -page},   {kPageDownKey, page},
                                           {kHomeKey, -kAllRows}, {kEndKey, kAllRows}};
  if (const auto* move = std::ranges::find(moves, key, &std::pair<int, int64_t>::first);
      move != std::end(moves)) {
    Move(move->second);
  } else if (key >= '1' && key <= '3') {
    view_ = static_cast<View>(key - '1');
  } else if (key == '\t') {
    view_ = view_ < kInfo ? static_cast<View>(view_ + 1) : kGraph;
  } else if (key == '?') {
    if (view_ < kCall) came_from_ = view_;
    view_ = view_ == kHelp ? came_from_ : kHelp;
  } else if (key == kEscapeKey || key == kBackspaceKey) {
    if (view_ < kCall) query_.clear();
    if (view_ >= kCall) view_ = came_from_;
  } else if (key == 'p') {
    paused_ = is_live_ && !paused_;
  } else if (!shows_text()) {
    OnOutlineKey(key);
  }
  return key != 'q';
}

}  // namespace bg
