// The input is an ELF file, or else bare code. In bare code a byte 06, which is no instruction,
// ends a function.
#include <elf.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "symbolizer/target_files.h"
#include "tests/support/plan_rules.h"
#include "userspace/plan/selection/selection.h"

namespace {

constexpr uint8_t kEndOfFunction = 0x06;
constexpr uint64_t kLoadAddress = 0x10000;
constexpr std::array<std::string_view, 8> kFunctionNames = {
    "f", "g", "f.cold", "f.part.0", "abort", "setjmp", "g.isra.0", "g.cold"};

struct Headers {
  Elf64_Ehdr file;
  Elf64_Phdr segment;
  std::array<Elf64_Shdr, 4> sections;
  std::array<Elf64_Sym, 1 + kFunctionNames.size()> symbols;
  std::array<char, 128> names;
};

std::vector<uint8_t> ProgramAround(bg::Bytes code) {
  Headers all{};
  uint32_t names_size = 1;
  const auto name = [&](std::string_view text) {
    std::copy(text.begin(), text.end(), &all.names[names_size]);
    return std::exchange(names_size, names_size + text.size() + 1);
  };
  const uint64_t size = sizeof all + code.size();
  all.file = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
              .e_type = ET_EXEC,
              .e_machine = EM_X86_64,
              .e_version = EV_CURRENT,
              .e_phoff = offsetof(Headers, segment),
              .e_shoff = offsetof(Headers, sections),
              .e_ehsize = sizeof(Elf64_Ehdr),
              .e_phentsize = sizeof(Elf64_Phdr),
              .e_phnum = 1,
              .e_shentsize = sizeof(Elf64_Shdr),
              .e_shnum = 4,
              .e_shstrndx = 3};
  all.segment = {PT_LOAD, PF_R | PF_X, 0, kLoadAddress, kLoadAddress, size, size, 4096};
  all.sections[1] = {
      name(".text"), SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, kLoadAddress + sizeof all,
      sizeof all,    code.size()};
  all.sections[2] = {name(".symtab"),    SHT_SYMTAB, 0, 0, offsetof(Headers, symbols),
                     sizeof all.symbols, 3,          1, 8, sizeof(Elf64_Sym)};
  all.sections[3] = {name(".strtab"), SHT_STRTAB, 0, 0, offsetof(Headers, names), sizeof all.names};
  for (size_t i = 0, start = 0; i < kFunctionNames.size() && start < code.size(); ++i) {
    const size_t end = std::find(code.begin() + start, code.end(), kEndOfFunction) - code.begin();
    all.symbols[i + 1] = {name(kFunctionNames[i]),
                          ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                          0,
                          1,
                          kLoadAddress + sizeof all + start,
                          end - start};
    start = end + 1;
  }
  const auto* bytes = reinterpret_cast<const uint8_t*>(&all);
  std::vector<uint8_t> file(bytes, bytes + sizeof all);
  file.insert(file.end(), code.begin(), code.end());
  return file;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const bool is_elf = size >= SELFMAG && std::equal(data, data + SELFMAG, ELFMAG);
  const std::vector<uint8_t> file =
      is_elf ? std::vector(data, data + size) : ProgramAround({data, size});
  const auto opened = bg::Binary::FromFd(bg::MakeMemoryFile(file).value(), "input", "/");
  BG_CHECK(opened || is_elf || size == 0);
  if (!opened) return 0;
  for (const bool is_exact : {true, false}) {
    const bg::Plan plan = bg::PlanEverything(
        **opened, {.return_probes = bg::ReturnProbes::kWherePossible, .share_probes = is_exact});
    if (const std::string broken = bg::BrokenRule(**opened, plan); !broken.empty()) {
      std::fprintf(stderr, "%s\n", broken.c_str());
      std::abort();
    }
  }
  // With one function alone, the others are looked at only for its sake.
  std::vector<bg::WantedFunction> wanted =
      bg::SelectFunctions({}, **opened, bg::FileRole::kProgram);
  wanted.resize(std::min<size_t>(wanted.size(), 1));
  bg::Planner(**opened, wanted, {}).Finish({});
  return 0;
}
