#include "userspace/plan/placement/clones.h"

#include <algorithm>
#include <unordered_map>

#include "symbolizer/demangle.h"

namespace bg {
namespace {

// Static functions of several source files may share a name. One file's code lies together.
uint32_t NearestOf(const std::vector<uint32_t>& candidates, uint32_t id, const ProbePlan& plan) {
  const auto after = std::lower_bound(candidates.begin(), candidates.end(), id);
  if (after == candidates.begin()) return *after;
  if (after == candidates.end()) return candidates.back();
  const Address address = plan.functions[id].address;
  const bool is_nearer =
      plan.functions[*after].address - address < address - plan.functions[after[-1]].address;
  return is_nearer ? *after : after[-1];
}

}  // namespace

void JoinClones(const Binary& binary, Plan& plan) {
  const auto name_of = [&](uint32_t id) { return plan.origins[id].symbol->name; };
  // For each name that has clones, the functions that may stand for them: the originals or, if
  // none is left, the clones that are named as the first is.
  std::unordered_map<std::string_view, std::vector<uint32_t>> heads;
  std::vector<uint32_t> clones;
  for (uint32_t id = 0; id < plan.origins.size(); ++id) {
    plan.origins[id].shown_at = plan.probes.functions[id].address;
    const std::string_view original = OriginalOfClone(name_of(id));
    if (binary.is_go() || original == name_of(id)) continue;
    clones.push_back(id);
    std::vector<uint32_t>& known = heads[original];
    if (known.empty() || name_of(known[0]) == name_of(id)) known.push_back(id);
  }
  for (uint32_t id = 0; id < plan.origins.size(); ++id) {
    const auto found = heads.find(name_of(id));
    if (found == heads.end()) continue;
    if (name_of(found->second[0]) != name_of(id)) found->second.clear();
    found->second.push_back(id);
  }
  for (const uint32_t id : clones) {
    PlannedFunction& clone = plan.probes.functions[id];
    clone.is_split_off = IsSplitPartName(name_of(id));
    const uint32_t head = NearestOf(heads[OriginalOfClone(name_of(id))], id, plan.probes);
    if (head == id) continue;
    plan.origins[id].shown_at = plan.origins[head].shown_at;
    clone.relies_on.push_back(head);
    plan.probes.functions[head].relies_on.push_back(id);
  }
}

}  // namespace bg
