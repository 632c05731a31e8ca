#include "userspace/model/name_syntax.h"

#include <algorithm>
#include <cctype>

namespace bg {
namespace {

constexpr std::string_view kOpeningBrackets = "<([{";
constexpr std::string_view kClosingBrackets = ">)]}";
constexpr std::string_view kOperatorWord = "operator";

bool IsWordCharacter(char each) {
  return std::isalnum(static_cast<unsigned char>(each)) != 0 || each == '_';
}

// How many characters at `at` look like brackets but are not: an operator's name, Rust's "->" and
// Go's "<-".
size_t SignLength(std::string_view name, size_t at) {
  const std::string_view before = name.substr(0, at);
  const std::string_view rest = name.substr(at);
  if (before.ends_with(kOperatorWord) &&
      (at == kOperatorWord.size() || !IsWordCharacter(name[at - kOperatorWord.size() - 1]))) {
    for (const std::string_view sign : {"<=>", "<<", ">>", "()", "[]", "<", ">"}) {
      if (rest.starts_with(sign)) return sign.size();
    }
  }
  return rest.starts_with("->") || rest.starts_with("<-chan") ? 2 : 0;
}

// Other brackets are part of a name: "(anonymous namespace)", Go's "(*T)", Rust's "<T as Trait>".
bool OpensArguments(std::string_view name, size_t at) {
  if (at == 0 || name[at] == '{') return false;
  const char before = name[at - 1];
  if (IsWordCharacter(before) || before == ')') return true;
  if (name[at] == '(') return before == '>';
  return name[at] == '<' &&
         (before == ' ' ? name.substr(0, at).ends_with("< ") : before != '<' && before != '(');
}

}  // namespace

std::vector<ArgumentList> ArgumentListsOf(std::string_view name) {
  std::vector<ArgumentList> lists;
  std::vector<size_t> open;
  for (size_t at = 0; at < name.size(); ++at) {
    const size_t closing = kClosingBrackets.find(name[at]);
    const bool opens = kOpeningBrackets.find(name[at]) != std::string_view::npos;
    if (closing == std::string_view::npos && !opens && name[at] != '-') continue;
    if (const size_t length = SignLength(name, at); length > 0) {
      at += length - 1;
    } else if (opens) {
      open.push_back(at);
    } else if (closing != std::string_view::npos) {
      // A "<" that is still open inside other brackets was a comparison.
      while (name[at] != '>' && !open.empty() && name[open.back()] == '<') open.pop_back();
      if (open.empty() || name[open.back()] != kOpeningBrackets[closing]) continue;
      if (OpensArguments(name, open.back())) lists.push_back({open.back(), at});
      open.pop_back();
    }
  }
  std::ranges::sort(lists, {}, &ArgumentList::open);
  std::vector<size_t> ends;
  for (ArgumentList& list : lists) {
    while (!ends.empty() && ends.back() < list.open) ends.pop_back();
    list.depth = ends.size();
    ends.push_back(list.close);
  }
  return lists;
}

std::string_view WithoutTag(std::string_view name) {
  if (!name.ends_with(']')) return name;
  const size_t start = name.rfind(" [");
  if (start == std::string_view::npos) return name;
  const std::string_view tag = name.substr(start + 2, name.size() - start - 3);
  return !tag.empty() && std::ranges::all_of(tag, IsWordCharacter) ? name.substr(0, start) : name;
}

std::string BareName(std::string_view name) {
  name = WithoutTag(name);
  std::string bare;
  size_t copied = 0;
  for (const ArgumentList& list : ArgumentListsOf(name)) {
    if (list.depth > 0) continue;
    std::string_view kept = name.substr(copied, list.open - copied);
    if (kept.ends_with("::")) kept.remove_suffix(2);
    if (kept.ends_with(' ')) kept.remove_suffix(1);
    bare += kept;
    copied = list.close + 1;
  }
  bare += name.substr(copied);
  if (const size_t end = bare.find(">::"); bare.starts_with('<') && end != std::string::npos) {
    const size_t type_end = std::min(end, bare.find(" as "));
    bare.erase(type_end, end + 1 - type_end).erase(0, 1);
  }
  if (const size_t start = bare.find("(*"); start != std::string::npos) {
    if (const size_t end = bare.find(").", start); end != std::string::npos)
      bare.erase(end, 1).erase(start, 2);
  }
  return bare;
}

bool IsQualifiedForm(std::string_view name, std::string_view end) {
  if (!name.ends_with(end)) return false;
  name.remove_suffix(end.size());
  return name.ends_with("::") || name.ends_with('.') || name.ends_with('/');
}

}  // namespace bg
