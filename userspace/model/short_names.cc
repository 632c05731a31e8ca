#include "userspace/model/short_names.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "userspace/base/text.h"
#include "userspace/model/name_syntax.h"

namespace bg {
namespace {

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

// Lists that lie deeper go all at once, so that the work stays in proportion to the name.
constexpr size_t kDeepestListKept = 6;

// Instances of std::function and std::thread differ only in a lambda's number, so that stays: "#2"
// of GCC's "{lambda()#2}", or Clang's "$_2".
std::string StandInFor(std::string_view arguments) {
  const size_t mark = arguments.find_last_of("#$");
  if (mark == std::string_view::npos) return "…";
  const size_t end = arguments.find_first_not_of("_0123456789", mark + 1);
  return std::string("…").append(arguments.substr(mark, end - mark));
}

std::string ShortenAtDepth(std::string_view name, size_t depth, size_t limit) {
  const auto inside = [&](const ArgumentList& list) {
    return name.substr(list.open + 1, list.close - list.open - 1);
  };
  const auto saving = [&](const ArgumentList& list) {
    const size_t width = TextWidth(inside(list));
    return width - std::min(width, TextWidth(StandInFor(inside(list))));
  };
  std::vector<ArgumentList> lists = ArgumentListsOf(name);
  std::erase_if(lists,
                [&](const ArgumentList& list) { return list.depth != depth || saving(list) == 0; });
  std::ranges::stable_sort(lists, std::greater(),
                           [](const ArgumentList& list) { return list.close - list.open; });
  size_t needed = 0;
  for (size_t width = TextWidth(name); width > limit && needed < lists.size(); ++needed)
    width -= saving(lists[needed]);
  lists.resize(needed);
  std::ranges::sort(lists, {}, &ArgumentList::open);
  std::string shorter;
  size_t copied = 0;
  for (const ArgumentList& list : lists) {
    shorter.append(name.substr(copied, list.open + 1 - copied)).append(StandInFor(inside(list)));
    copied = list.close;
  }
  return shorter.append(name.substr(copied));
}

}  // namespace

size_t TextWidth(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

std::string ShortenArguments(std::string_view printable, size_t limit) {
  std::string name(printable);
  for (size_t depth = kDeepestListKept + 1; depth-- > 0 && TextWidth(name) > limit;)
    name = ShortenAtDepth(name, depth, limit);
  return name;
}

std::vector<std::string> ShortenApart(const std::vector<std::string>& printable, size_t limit) {
  std::vector<std::string> names(printable.size());
  std::vector<size_t> unsettled(printable.size());
  std::iota(unsettled.begin(), unsettled.end(), 0);
  for (; !unsettled.empty(); limit += limit / 2 + 1) {
    // For each short name, the whole ones that it stands for.
    std::unordered_map<std::string_view, std::unordered_set<std::string_view>> meanings;
    for (const size_t index : unsettled) {
      names[index] = ShortenArguments(printable[index], limit);
      meanings[names[index]].insert(printable[index]);
    }
    std::erase_if(unsettled, [&](size_t index) { return meanings[names[index]].size() == 1; });
  }
  return names;
}

std::string ShortenName(std::string_view printable, size_t limit) {
  std::string name = ShortenArguments(printable, limit);
  if (TextWidth(name) <= limit) return name;
  const size_t head = limit / 3 + 1;
  size_t tail = name.size();
  for (size_t kept = head; kept < limit;) kept += StartsCharacter(name[--tail]) ? 1 : 0;
  return Abbreviate(name, head).append(name.substr(tail));
}

}  // namespace bg
