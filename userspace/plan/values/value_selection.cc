#include "userspace/plan/values/value_selection.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace bg {
namespace {

// A library is probed in its callers, whose DWARF need not describe it. These are from the C
// standard and POSIX, written as for -A and -R.
struct LibraryPrototype {
  std::string_view names;
  std::string_view arguments;
  std::string_view result;
};

constexpr LibraryPrototype kLibraryPrototypes[] = {
    {" malloc _Znwm _Znam ", "arg1/u", "retval/x"},
    {" calloc aligned_alloc ", "arg1/u,arg2/u", "retval/x"},
    {" realloc ", "arg1/x,arg2/u", "retval/x"},
    {" free _ZdlPv _ZdaPv _ZdlPvm ", "arg1/x", ""},
    {" memcpy memmove ", "arg1/x,arg2/x,arg3/u", "retval/x"},
    {" memset memchr ", "arg1/x,arg2/i32,arg3/u", "retval/x"},
    {" memcmp ", "arg1/x,arg2/x,arg3/u", "retval/i32"},
    {" strlen ", "arg1/s", "retval/u"},
    {" strcmp strcasecmp strcoll rename ", "arg1/s,arg2/s", "retval/i32"},
    {" strncmp strncasecmp ", "arg1/s,arg2/s,arg3/u", "retval/i32"},
    {" strcpy strcat ", "arg1/x,arg2/s", "retval/s"},
    {" strchr strrchr ", "arg1/s,arg2/c", "retval/s"},
    {" strstr ", "arg1/s,arg2/s", "retval/s"},
    {" strdup getenv ", "arg1/s", "retval/s"},
    {" atoi puts printf unlink chdir rmdir system ", "arg1/s", "retval/i32"},
    {" strtol strtoll ", "arg1/s,arg2/x,arg3/i32", "retval/i"},
    {" fprintf sprintf ", "arg1/x,arg2/s", "retval/i32"},
    {" snprintf ", "arg1/x,arg2/u,arg3/s", "retval/i32"},
    {" fputs stat stat64 lstat lstat64 ", "arg1/s,arg2/x", "retval/i32"},
    {" fopen fopen64 ", "arg1/s,arg2/s", "retval/x"},
    {" fread fwrite ", "arg1/x,arg2/u,arg3/u,arg4/x", "retval/u"},
    {" fclose fflush pthread_mutex_lock pthread_mutex_unlock ", "arg1/x", "retval/i32"},
    {" open open64 access ", "arg1/s,arg2/x32", "retval/i32"},
    {" read write ", "arg1/i32,arg2/x,arg3/u", "retval/i"},
    {" pread pread64 pwrite pwrite64 ", "arg1/i32,arg2/x,arg3/u,arg4/i", "retval/i"},
    {" recv send ", "arg1/i32,arg2/x,arg3/u,arg4/x32", "retval/i"},
    {" close fsync fdatasync sleep usleep ", "arg1/i32", "retval/i32"},
    {" mmap mmap64 ", "arg1/x,arg2/u,arg3/x32,arg4/x32,arg5/i32,arg6/i", "retval/x"},
    {" munmap ", "arg1/x,arg2/u", "retval/i32"},
    {" dlopen ", "arg1/s,arg2/x32", "retval/x"},
    {" dlsym ", "arg1/x,arg2/s", "retval/p"},
    {" exit _exit ", "arg1/i32", ""},
};

Signature LibrarySignature(std::string_view name) {
  const auto specs_of = [](std::string_view text, bool of_results) {
    std::vector<ValueSpec> specs;
    if (text.empty()) return specs;
    const auto parsed = ParseValueSyntax("f@" + std::string(text), of_results);
    BG_CHECK(parsed.has_value());
    for (const AskedValue& value : parsed->front().values)
      specs.push_back(value.Resolve(Convention::kC));
    return specs;
  };
  const std::string word = ' ' + std::string(name) + ' ';
  for (const LibraryPrototype& known : kLibraryPrototypes) {
    if (known.names.find(word) != std::string_view::npos)
      return {specs_of(known.arguments, false), specs_of(known.result, true)};
  }
  return {};
}

// A copy that the compiler has specialised goes by its function's name, with other parameters.
Convention ConventionOf(const Binary& binary, const Symbol& symbol) {
  if (binary.is_go() && !binary.HasUnwindInfo(symbol.address))
    return symbol.name.ends_with(".abi0") ? Convention::kGoAssembly : Convention::kGo;
  for (const std::string_view mark : {".isra", ".constprop", ".part", ".specialized", ".argprom",
                                      ".argelim", ".retelim", "._omp_fn"}) {
    if (symbol.name.find(mark) != std::string_view::npos) return Convention::kUnknown;
  }
  return Convention::kC;
}

// A value that is spelt out takes the place of the prototype's, and of an earlier one of its name.
std::shared_ptr<const Signature> Combine(const Selection& selection, Convention convention,
                                         const std::function<bool(const ProbePattern&)>& matches,
                                         const std::function<Signature()>& read_prototype) {
  Signature signature;
  bool wants_arguments = selection.auto_values;
  bool wants_results = selection.auto_values;
  for (const ValueRequest& request : selection.values) {
    if (!matches(request.function)) continue;
    (request.of_results ? wants_results : wants_arguments) = true;
    std::vector<ValueSpec>& specs = request.of_results ? signature.results : signature.arguments;
    for (const AskedValue& value : request.values) {
      const ValueSpec spec = value.Resolve(convention);
      const auto same = std::find_if(specs.begin(), specs.end(),
                                     [&](const ValueSpec& each) { return each.name == spec.name; });
      if (same != specs.end()) {
        *same = spec;
      } else if (specs.size() < kMostValues) {
        specs.push_back(spec);
      }
    }
  }
  wants_arguments &= signature.arguments.empty();
  wants_results &= signature.results.empty();
  if (wants_arguments || wants_results) {
    Signature declared = read_prototype();
    if (wants_arguments) signature.arguments = std::move(declared.arguments);
    if (wants_results) signature.results = std::move(declared.results);
  }
  if (signature.arguments.empty() && signature.results.empty()) return nullptr;
  return std::make_shared<const Signature>(std::move(signature));
}

}  // namespace

Status AddValueRequests(const std::string& text, bool of_results, Selection& selection) {
  BG_ASSIGN(std::vector<AskedFunction> functions, ParseValueSyntax(text, of_results));
  for (AskedFunction& asked : functions) {
    BG_ASSIGN(
        ProbePattern pattern,
        ProbePattern::Parse(asked.module.empty() ? asked.name : asked.name + "@" + asked.module,
                            of_results ? "-R" : "-A"));
    selection.values.push_back({std::move(pattern), of_results, std::move(asked.values)});
  }
  return {};
}

std::shared_ptr<const Signature> SignatureOf(const Selection& selection, const Binary& binary,
                                             const Symbol& symbol,
                                             const std::vector<std::string>& names) {
  const Convention convention = ConventionOf(binary, symbol);
  const auto matches = [&](const ProbePattern& pattern) {
    return pattern.AppliesTo(binary) && pattern.MatchesAnyOf(names);
  };
  return Combine(selection, convention, matches, [&] {
    // A thunk lies in the range of the method that it leads to, but gets another `this`.
    const bool is_thunk = symbol.name.starts_with("_ZT");
    const auto prototype = is_thunk ? std::nullopt : ReadPrototype(binary, symbol.address);
    if (prototype) return SignatureFor(*prototype, convention);
    return binary.name().starts_with("libc.so") ? LibrarySignature(names[0]) : Signature();
  });
}

std::shared_ptr<const Signature> SignatureOfImport(const Selection& selection, const Binary& caller,
                                                   std::string_view import) {
  if (!selection.wants_values()) return nullptr;
  const std::string name = caller.DisplayName({.name = import});
  // Which library will provide it is not known.
  const auto matches = [&](const ProbePattern& pattern) { return pattern.Matches(name); };
  return Combine(selection, Convention::kC, matches, [&] { return LibrarySignature(import); });
}

std::vector<std::string> FruitlessValueOptions(const Selection& selection,
                                               std::span<const FilePlan* const> plans) {
  constexpr std::string_view kNeedsDwarf =
      "build with -g, install debug symbols, or name the values, as in -A parse@arg1/s";
  std::vector<std::string> sentences;
  for (const ValueRequest& request : selection.values) {
    bool has_match = false;
    bool has_values = false;
    for (const FilePlan* plan : plans) {
      for (uint32_t id = 0; id < plan->plan.origins.size() && !has_values; ++id) {
        const Symbol* symbol = plan->plan.origins[id].symbol;
        if ((symbol != nullptr && !request.function.AppliesTo(*plan->binary)) ||
            !request.function.MatchesAnyOf(plan->NamesOf(id))) {
          continue;
        }
        has_match = true;
        has_values = plan->plan.probes.functions[id].signature ||
                     (symbol != nullptr && ReadPrototype(*plan->binary, symbol->address));
      }
    }
    if (has_values) continue;
    sentences.push_back(fmt::format(
        "-{} '{}' matches no {}; {}", request.of_results ? 'R' : 'A', request.function.text(),
        has_match ? "function whose prototype is known" : "probed function so far",
        has_match ? kNeedsDwarf : "for one of a system library, add --libcalls"));
  }
  const auto has_dwarf = [](const FilePlan* plan) { return plan->binary->debug_info() != nullptr; };
  if (selection.auto_values && !plans.empty() && std::ranges::none_of(plans, has_dwarf))
    sentences.push_back(fmt::format("--auto-args finds no DWARF; {}", kNeedsDwarf));
  return sentences;
}

}  // namespace bg
