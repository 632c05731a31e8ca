#include <set>

#include "symbolizer/debug_info.h"
#include "tests/unit/symbolizer/fixtures.h"

namespace bg {
namespace {

using testing::Contains;
using testing::IsSupersetOf;
using testing::MatchesRegex;

class FunctionNaming : public WithFixtures {
 protected:
  std::shared_ptr<const Binary> Build(const std::string& compiler, const std::string& file) const {
    Shell("ROOT=$SOURCES/../../..; " + compiler + " $SOURCES/../names/" + file + " -o program");
    return Load("program");
  }

  static std::vector<std::string> NamesWith(const Binary& binary, std::string_view part) {
    std::vector<std::string> names;
    for (const Symbol& symbol : binary.symbols()) {
      std::string name = binary.DisplayName(symbol);
      if (symbol.kind == SymbolKind::kFunction && name.starts_with(part))
        names.push_back(std::move(name));
    }
    return names;
  }

  static std::set<std::string> InlinedIn(const Binary& binary, const Symbol& symbol) {
    std::set<std::string> names;
    for (Address at = symbol.address; at < symbol.address + symbol.size; ++at) {
      for (const SourceFrame& frame : binary.SourceFramesAt(at))
        names.insert(frame.inlined_function);
    }
    names.erase("");
    return names;
  }
};

TEST_F(FunctionNaming, CoroutinePartsAndInlinedFramesOfBothCompilers) {
  for (const std::string compiler : {"g++", "clang++"}) {
    SCOPED_TRACE(compiler);
    const auto binary = Build(compiler + " -std=c++20 -O2 -g -I$ROOT", "scopes.cc");
    EXPECT_THAT(NamesWith(*binary, "app::fetch"),
                IsSupersetOf({"app::fetch", "app::fetch [resume]", "app::fetch [destroy]"}));
    const auto lambda = MatchesRegex(R"(app::handle(\(\))?::.+::operator\(\))");
    EXPECT_THAT(InlinedIn(*binary, SymbolNamed(*binary, "app::handle")),
                testing::UnorderedElementsAre(
                    "app::mix", "app::(anonymous namespace)::Cache::touch", lambda, lambda));
    EXPECT_THAT(binary->debug_info()->InlinedNames("mix"), testing::ElementsAre("app::mix"));
  }
}

TEST_F(FunctionNaming, RustInstancesDifferByTheirArgumentsOrElseByTheirHashes) {
  auto binary = Build("rustc -g", "generics.rs");
  EXPECT_THAT(NamesWith(*binary, "generics::"),
              IsSupersetOf({"generics::show<u8>", "generics::show<&str>", "generics::call",
                            "generics::main::{closure#0}", "generics::main::{closure#1}"}));
  Shell("strip -g -o bare program");
  const std::vector<std::string> names = NamesWith(*Load("bare"), "generics::show");
  EXPECT_THAT(names, Contains(MatchesRegex(R"(generics::show \[[0-9a-f]{8}\])")).Times(2));
  EXPECT_NE(names.front(), names.back());
}

// GCC splits the test off `checked`, and as nobody inlines that, it joins the two parts again.
TEST_F(FunctionNaming, AFunctionThatWasSplitAndJoinedIsNotInlined) {
  Write("split.c", R"(
    void report(int, int);
    int checked(int count) {
      if (count == 0) return 0;
      for (int i = 0; i < count; i++) report(i, 1), report(i, 2), report(i, 3), report(i, 4);
      return 1;
    }
    __attribute__((optimize("O0"))) int caller(int count) { return checked(count); })");
  Shell(
      "gcc -O2 -g -shared -fPIC -fno-semantic-interposition split.c -o split.so;"
      "readelf --debug-dump=info split.so | grep -q DW_TAG_inlined_subroutine");
  const auto binary = Load("split.so");
  EXPECT_FALSE(binary->debug_info()->IsAlsoInlined(SymbolNamed(*binary, "checked").address));
}

}  // namespace
}  // namespace bg
