#include <fmt/core.h>

#include "symbolizer/eh_frame.h"
#include "symbolizer/go_program.h"
#include "tests/unit/symbolizer/edited_elf.h"
#include "tests/unit/symbolizer/fixtures.h"

namespace bg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::array kShifts = {-256, -32, -4, -1, 1, 5, 16, 256};

class CheckedTables : public WithFixtures {
 protected:
  // Forty functions of many sizes, which call each other.
  void Build(const std::string& flags) {
    std::string source = "volatile int sink;\nint f0(int n) { return sink; }\n";
    for (int i = 1; i < 40; ++i) {
      source += fmt::format("int f{}(int n) {{ ", i);
      for (int step = 0; step < i * 7 % 13; ++step) source += fmt::format("sink ^= n + {}; ", step);
      source += fmt::format("return f{}(n) * f{}(sink); }}\n", i - 1, i / 2);
    }
    Write("many.c", source + "int main(void) { return f39(1) + 1; }\n");
    Shell("gcc -O2 -fno-inline many.c -o good " + flags);
    EXPECT_THAT(RefusalsOf("good"), IsEmpty());
  }

  void MoveSymbols(std::string_view table, int shift) {
    EditedElf elf(PathOf("good"));
    for (Elf64_Sym& symbol : elf.Entries<Elf64_Sym>(table)) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) symbol.st_value += shift;
    }
    Write("moved", elf.bytes());
  }

  std::vector<std::string> RefusalsOf(const std::string& name) const {
    const auto binary = Load(name);
    return {binary->RefusedTables().begin(), binary->RefusedTables().end()};
  }

  void ExpectOnlyTrueBoundsAndNoNames(const std::string& name) const {
    const auto good = Load("good");
    const auto binary = Load(name);
    for (const Symbol& symbol : binary->symbols()) {
      if (symbol.kind != SymbolKind::kFunction) continue;
      EXPECT_EQ(symbol.name, "");
      ASSERT_NE(good->SymbolAt(symbol.address), nullptr);
      EXPECT_EQ(good->SymbolAt(symbol.address)->address, symbol.address);
    }
    EXPECT_THAT(binary->SourceFramesAt(SymbolNamed(*good, "f7").address), IsEmpty());
  }
};

TEST_F(CheckedTables, ASymbolTableThatIsOffIsRefusedWithOrWithoutAnUnwindTable) {
  for (const char* flags : {"-g", "-O0", "-fno-asynchronous-unwind-tables"}) {
    Build(flags);
    for (const int shift : kShifts) {
      SCOPED_TRACE(fmt::format("{}, moved by {}", flags, shift));
      MoveSymbols(".symtab", shift);
      EXPECT_THAT(RefusalsOf("moved"), ElementsAre(HasSubstr("its symbol table is refused")));
      ExpectOnlyTrueBoundsAndNoNames("moved");
    }
  }
}

TEST_F(CheckedTables, SoIsATableOfDynamicSymbols) {
  Build("-rdynamic");
  MoveSymbols(".dynsym", 16);
  EXPECT_THAT(RefusalsOf("moved"), ElementsAre(HasSubstr("its dynamic symbol table is refused")));
  EXPECT_EQ(SymbolNamed(*Load("moved"), "f7").address, SymbolNamed(*Load("good"), "f7").address);
}

TEST_F(CheckedTables, SoAreADebugFileAndMiniDebugInfo) {
  Build("-g");
  MoveSymbols(".symtab", 16);
  Shell(R"(objcopy --only-keep-debug moved moved.debug; xz -k moved.debug
           objcopy -S --add-gnu-debuglink=moved.debug good linked
           objcopy -S --add-section .gnu_debugdata=moved.debug.xz good mini)");
  EXPECT_THAT(RefusalsOf("linked"), ElementsAre(HasSubstr("moved.debug is refused")));
  ExpectOnlyTrueBoundsAndNoNames("linked");
  EXPECT_THAT(RefusalsOf("mini"), ElementsAre(HasSubstr("its MiniDebugInfo is refused")));
  ExpectOnlyTrueBoundsAndNoNames("mini");
}

TEST_F(CheckedTables, AnUnwindTableThatIsOffIsRefusedAndDoesNotTakeTheSymbolsWithIt) {
  Build("");
  const auto good = Load("good");
  for (const int shift : kShifts) {
    EditedElf elf(PathOf("good"));
    for (const EhFrame::Fde& fde : good->eh_frame().fdes()) {
      elf.Entries<int32_t>(".eh_frame")[fde.offset / 4 + 2] += shift;
    }
    Write("moved", elf.bytes());
    EXPECT_THAT(RefusalsOf("moved"), ElementsAre(HasSubstr("its unwind table is refused")))
        << shift;
    const auto moved = Load("moved");
    EXPECT_FALSE(moved->HasUnwindInfo(SymbolNamed(*moved, "f7").address));
  }
}

TEST_F(CheckedTables, HonestBuildsPass) {
  for (const char* flags :
       {"-Os -flto", "-static", "-ffunction-sections -fuse-ld=gold -Wl,--icf=all,--gc-sections",
        "-fcf-protection -fpatchable-function-entry=7,3", "-pg -mfentry",
        "-mindirect-branch=thunk -mfunction-return=thunk-inline"}) {
    SCOPED_TRACE(flags);
    Build(flags);
  }
}

TEST_F(CheckedTables, HonestAssemblyPasses) {
  std::string source = ".text\n";
  for (int i = 0; i < 20; ++i) {
    // Data ahead of the code, a range that starts late, and a second entry that is fallen into.
    source += fmt::format(R"(
        .quad 0x1234567812345678
        .type outer{0}, @function; outer{0}: endbr64; .cfi_startproc; xor %edi, %edi
        .type inner{0}, @function; inner{0}: call outer{1}; call inner{1}; ret; .cfi_endproc
        .size outer{0}, . - outer{0}; .size inner{0}, . - inner{0})",
                          i, i / 2);
  }
  Write("code.s", source + "\n");
  Shell("gcc -shared -nostdlib code.s -o code.so");
  EXPECT_THAT(RefusalsOf("code.so"), IsEmpty());
}

// These three are what BOLT leaves when it rewrites functions in place.
TEST_F(CheckedTables, ASizeThatRunsIntoTheNextFunctionIsMended) {
  Build("-O0");
  EditedElf elf(PathOf("good"));
  for (Elf64_Sym& symbol : elf.Entries<Elf64_Sym>(".symtab")) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 60) symbol.st_size += 3;
  }
  Write("grown", elf.bytes());
  EXPECT_THAT(RefusalsOf("grown"), IsEmpty());
  EXPECT_EQ(SymbolNamed(*Load("grown"), "f7").size, SymbolNamed(*Load("good"), "f7").size);
}

TEST_F(CheckedTables, OfTwoUnwindRangesWithOneStartTheIndexedOneCounts) {
  Build("");
  const auto good = Load("good");
  const auto range_of = [&](const Binary& binary, const char* name) {
    return *binary.eh_frame().Find(SymbolNamed(*good, name).address);
  };
  const EhFrame::Fde real = range_of(*good, "f7");
  for (const char* other : {"f6", "f8"}) {
    const EhFrame::Fde stale = range_of(*good, other);
    EditedElf elf(PathOf("good"));
    elf.Entries<int32_t>(".eh_frame")[stale.offset / 4 + 2] +=
        static_cast<int32_t>(real.start - stale.start);
    Write("doubled", elf.bytes());
    EXPECT_EQ(range_of(*Load("doubled"), "f7").offset, real.offset) << other;
  }
}

TEST_F(CheckedTables, UnwindRangesBehindAnEndMarkAreRead) {
  Build("");
  EditedElf elf(PathOf("good"));
  const std::span<char> table = elf.Entries<char>(".eh_frame");
  elf.Header(".eh_frame").sh_addr -= 4;
  elf.Replace(".eh_frame", std::string(4, '\0') + std::string(table.begin(), table.end()));
  Write("marked", elf.bytes());
  EXPECT_TRUE(Load("marked")->HasUnwindInfo(SymbolNamed(*Load("good"), "f7").address));
}

TEST(GoRelease, IsReadFromEachFormOfVersion) {
  EXPECT_EQ(GoReleaseOf("go1.19.8"), 19);
  EXPECT_EQ(GoReleaseOf("go1.27rc1"), 27);
  EXPECT_EQ(GoReleaseOf("go1.26.3 X:nodwarf5"), 26);
  EXPECT_EQ(GoReleaseOf("devel go1.28-1a2b3c Tue"), 28);
  EXPECT_GT(GoReleaseOf("go2"), kNewestGoRelease);
  for (const char* version : {"", "unknown", "go", "go1", "go1."}) {
    EXPECT_EQ(GoReleaseOf(version), std::nullopt) << version;
  }
}

}  // namespace
}  // namespace bg
