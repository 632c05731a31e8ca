#include "userspace/model/nearest_names.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

#include "userspace/base/text.h"
#include "userspace/model/name_syntax.h"

namespace bg {
namespace {

constexpr size_t kNamesOffered = 3;
constexpr size_t kLongestOffered = 100;
constexpr size_t kLongestCompared = 200;
// The distance of the right name in the wrong namespace, which is more than a slip.
constexpr size_t kWrongScope = 3;

std::string ComparedForm(std::string_view name) {
  std::string form = BareName(name);
  for (char& each : form) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  return form;
}

std::string_view LastPartOf(std::string_view name) {
  return name.substr(name.find_last_of(":./") + 1);
}

// Characters added, dropped, replaced or swapped with a neighbour. SIZE_MAX if over a third differ.
size_t EditDistance(std::string_view wanted, std::string_view name) {
  const size_t most = (wanted.size() + 1) / 3;
  if (std::max(wanted.size(), name.size()) - std::min(wanted.size(), name.size()) > most)
    return SIZE_MAX;
  std::vector<size_t> older(name.size() + 1);
  std::vector<size_t> old = older;
  std::vector<size_t> row = older;
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= wanted.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= name.size(); ++j) {
      row[j] = std::min(
          {old[j] + 1, row[j - 1] + 1, old[j - 1] + (wanted[i - 1] == name[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && wanted[i - 1] == name[j - 2] && wanted[i - 2] == name[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back() <= most ? row.back() : SIZE_MAX;
}

size_t DistanceTo(std::string_view wanted, std::string_view name) {
  size_t least = EditDistance(wanted, name);
  for (size_t at = 1; at < name.size(); ++at) {
    if (IsQualifiedForm(name, name.substr(at)))
      least = std::min(least, EditDistance(wanted, name.substr(at)));
  }
  const std::string_view own = LastPartOf(name);
  const std::string_view asked = LastPartOf(wanted);
  if (const size_t distance = EditDistance(asked, own); distance != SIZE_MAX && !asked.empty())
    least = std::min(least, kWrongScope + distance);
  // As "handle" is to "handle_request".
  if (own.size() > kWrongScope && asked.find(own) != std::string_view::npos)
    least = std::min(least, kWrongScope + asked.size() - own.size());
  return least;
}

}  // namespace

NearestNames::NearestNames(std::string_view pattern)
    : wanted_(ComparedForm(pattern.substr(0, kLongestCompared))) {
  std::erase_if(wanted_, [](char each) { return each == '^' || each == '$' || each == '\\'; });
}

void NearestNames::Add(std::string_view name) {
  const size_t distance = DistanceTo(wanted_, ComparedForm(name));
  if (distance == SIZE_MAX) return;
  // One name stands for all instances of a template, and is what one would type.
  nearest_.emplace(distance,
                   ArgumentListsOf(name).empty() ? std::string(WithoutTag(name)) : BareName(name));
  // Beside a name that is nearly the same, those that only have a part in common are noise.
  while (nearest_.size() > kNamesOffered ||
         (nearest_.begin()->first < kWrongScope && nearest_.rbegin()->first >= kWrongScope)) {
    nearest_.erase(std::prev(nearest_.end()));
  }
}

std::string NearestNames::Clause() const {
  std::string clause;
  size_t left = nearest_.size();
  for (const auto& [distance, name] : nearest_) {
    if (clause.empty()) clause = left == 1 ? "; the nearest name is " : "; the nearest names are ";
    clause += Abbreviate(Printable(name), kLongestOffered);
    if (--left > 0) clause += left == 1 ? " and " : ", ";
  }
  return clause;
}

bool NearestNames::has_slip() const {
  constexpr size_t kCharactersForEachSlip = 4;
  return !nearest_.empty() &&
         nearest_.begin()->first <=
             std::min(wanted_.size() / kCharactersForEachSlip, kWrongScope - 1);
}

}  // namespace bg
