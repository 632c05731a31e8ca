#include "exporters/folded.h"

#include <algorithm>
#include <unordered_map>

#include "userspace/base/text.h"

namespace bg {

void WriteFolded(const Profile& profile, Weight weight, Output& output) {
  // Functions of different files can share a name, and then their paths share a line.
  struct Line {
    const std::string* name = nullptr;
    std::vector<NodeId> children;
    uint64_t value = 0;
  };
  std::unordered_map<std::string, uint32_t> name_numbers;
  std::unordered_map<FunctionId, const std::pair<const std::string, uint32_t>*> names;
  for (NodeId id = 1; id < profile.nodes.size(); ++id) {
    auto& known = names[profile.nodes[id].function];
    if (known != nullptr) continue;
    std::string name = Printable(FrameName(profile.function(profile.nodes[id].function)));
    std::replace(name.begin(), name.end(), ';', ':');
    known = &*name_numbers.try_emplace(name.empty() ? "?" : name, name_numbers.size()).first;
  }

  std::vector<Line> lines(1);
  std::vector<NodeId> line_of(profile.nodes.size());
  std::unordered_map<uint64_t, NodeId> line_index;
  for (NodeId id = 1; id < profile.nodes.size(); ++id) {
    const Node& node = profile.nodes[id];
    const auto& [name, number] = *names[node.function];
    const NodeId parent = line_of[node.parent];
    const auto [line, is_new] =
        line_index.try_emplace(uint64_t{parent} << 32 | number, lines.size());
    if (is_new) {
      lines[parent].children.push_back(line->second);
      lines.push_back({.name = &name});
    }
    line_of[id] = line->second;
    lines[line->second].value += SelfValue(node.measures, weight);
  }

  std::string path;
  const auto enter = [&](NodeId id) {
    if (id == 0) return;
    path += *lines[id].name;
    if (lines[id].value > 0 && !output.failed()) output.Print("{} {}\n", path, lines[id].value);
    path += ';';
  };
  WalkTree(lines, 0, enter, [&](NodeId id) {
    if (id != 0) path.resize(path.size() - lines[id].name->size() - 1);
  });
}

}  // namespace bg
