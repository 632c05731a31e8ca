#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "userspace/model/anomaly.h"
#include "userspace/model/name_matcher.h"
#include "userspace/model/name_syntax.h"
#include "userspace/model/nearest_names.h"
#include "userspace/model/short_names.h"

namespace bg {
namespace {

using Names = std::vector<std::string>;

Names Matching(const std::string& pattern, Names names) {
  const NameMatcher matcher = NameMatcher::Parse(pattern).value();
  for (const std::string& name : names) matcher.Consider(name);
  std::erase_if(names, [&](const std::string& name) { return !matcher.MatchesName(name); });
  return names;
}

TEST(NameMatcher, TakesTheNamesThatItFitsBest) {
  Names names = {"sort", "sort<int>", "std::sort<char*>", "app::sort_rows"};
  for (; !names.empty(); names.erase(names.begin()))
    EXPECT_EQ(Matching("sort", names), Names{names[0]});
  EXPECT_EQ(Matching("main.handle", {"main.handleAdmin", "main.handle"}), Names{"main.handle"});
  EXPECT_EQ(Matching("get", {"a::get", "b::get", "a::forget"}), (Names{"a::get", "b::get"}));
}

TEST(NameMatcher, KnowsTheSpellingsOfEachLanguage) {
  const Names names = {"example.com/api/v1.(*API).query",
                       "example.com/api/v1.(*API).queryRange",
                       "app::Queue<std::function<void ()> >::pop",
                       "<shop::Cart as core::fmt::Display>::fmt",
                       "app::fetch [resume]",
                       "app::fetch",
                       "run(char**)::{lambda()#1}::operator()",
                       "Job::operator<< <int>"};
  for (const auto& [pattern, index] : {std::pair("v1.(*API).query", 0),
                                       {"API.query", 0},
                                       {"query", 0},
                                       {"Queue::pop", 2},
                                       {"Cart::fmt", 3},
                                       {"fetch [resume]", 4},
                                       {"run(char**)::{lambda()#1}::operator()", 6},
                                       {"operator()", 6},
                                       {"Job::operator<<", 7}}) {
    EXPECT_EQ(Matching(pattern, names), Names{names[index]}) << pattern;
  }
  EXPECT_EQ(Matching("app::fetch", names), (Names{names[4], names[5]}));
}

TEST(NameMatcher, AFrameInBracketsIsNoSetOfLetters) {
  EXPECT_EQ(Matching("[runnable]", {"main"}), Names());
  EXPECT_EQ(Matching("^[lm]a", {"main", "parse"}), Names{"main"});
}

TEST(NameMatcher, CopiesShareWhatOneHasSeen) {
  const NameMatcher tracer = NameMatcher::Parse("main.handle").value();
  const std::vector<NameMatcher> filters = {tracer};
  EXPECT_TRUE(filters[0].MatchesName("main.handleAdmin"));
  tracer.Consider("main.handle");
  EXPECT_FALSE(filters[0].MatchesName("main.handleAdmin"));
  EXPECT_TRUE(filters[0].is_settled());
}

TEST(NameSyntax, BracketsThatDoNotPairAreText) {
  for (const char* name : {"a<b", "a>b", "f(]", "<", ")(*", "operator<", "x [", "[gap]"})
    EXPECT_EQ(BareName(name), name);
  EXPECT_EQ(BareName("f<(1)<(2)>"), "f<(1)");
  EXPECT_EQ(BareName("shop::add::<fn(u8) -> u8>"), "shop::add");
  EXPECT_EQ(BareName("main.Map[go.shape.int]"), "main.Map");
  EXPECT_EQ(BareName("(anonymous namespace)::f<int>"), "(anonymous namespace)::f");
}

TEST(NearestNames, OffersAFewThatAreClose) {
  const auto nearest = [](const char* pattern) {
    NearestNames near(pattern);
    for (const char* name : {"app::handle<int>", "app::handle<char>", "candle", "main", "Parse"})
      near.Add(name);
    return std::pair(near.Clause(), near.has_slip());
  };
  EXPECT_EQ(nearest("hnadle"),
            std::pair(std::string("; the nearest names are app::handle and candle"), true));
  EXPECT_EQ(nearest("^parse$"), std::pair(std::string("; the nearest name is Parse"), true));
  EXPECT_EQ(nearest("other::main"), std::pair(std::string("; the nearest name is main"), false));
  EXPECT_EQ(nearest("zebra"), std::pair(std::string(), false));
}

TEST(ShortNames, InnerArgumentsGoFirstAndTheMiddleLast) {
  const std::string name = "std::vector<std::pair<int, long>, Alloc<char> >::emplace<int&>";
  EXPECT_EQ(ShortenName(name, name.size()), name);
  EXPECT_EQ(ShortenName(name, 55), "std::vector<std::pair<…>, Alloc<char> >::emplace<int&>");
  EXPECT_EQ(ShortenName(name, 40), "std::vector<…>::emplace<int&>");
  EXPECT_EQ(ShortenArguments(name, 10), "std::vector<…>::emplace<…>");
  EXPECT_EQ(ShortenName(name, 15), "std::…mplace<…>");
  EXPECT_EQ(ShortenArguments("Stream<char>::operator<< <long>", 1), "Stream<…>::operator<< <…>");
}

TEST(ShortNames, NamesThatDifferStayDifferent) {
  EXPECT_EQ(ShortenArguments("Handler<void (), Wrap<main::{lambda()#12}> >::run", 1),
            "Handler<…#12>::run");
  EXPECT_EQ(ShortenApart({"f<int, A<long> >", "f<bool, A<long> >", "g<int>", "g<int>"}, 4),
            (Names{"f<int, A<long> >", "f<bool, A<long> >", "g<…>", "g<…>"}));
}

TEST(Explain, PutsTheCountAndTheDetailInsideTheSentence) {
  EXPECT_EQ(Explain(Anomaly::kFunctionSkipped, 1117, "db+0x10, because it returns twice"),
            "1,117 functions could not be probed safely, such as db+0x10, because it returns "
            "twice; `bpftrace-graph list` gives each reason");
  EXPECT_EQ(Explain(Anomaly::kAttachedLate, 1, "process\n7"),
            "new code ran before its probes were in place: process\\x0a7; its first calls may be "
            "missing");
}

TEST(Explain, NoAnomalyEndsInAParenthesisOrLosesItsCount) {
  for (unsigned number = 0; number <= UINT8_MAX; ++number) {
    const std::string sentence = Explain(static_cast<Anomaly>(number), 1234, "detail");
    EXPECT_THAT(sentence, testing::AllOf(testing::HasSubstr("1,234"), testing::HasSubstr("detail"),
                                         testing::Not(testing::ContainsRegex("[{]|[)]$"))));
  }
}

}  // namespace
}  // namespace bg
