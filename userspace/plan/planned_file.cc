#include "userspace/plan/planned_file.h"

namespace bg {
namespace {

// Source lines are looked up by the thread that drains the rings, which must not be kept long.
constexpr uint64_t kLargestDwarf = 16 << 20;

}  // namespace

PlannedFile::PlannedFile(FilePlan file, SiteId first_site)
    : file_(std::move(file)),
      first_site_(first_site),
      has_sources_(file_.binary->DwarfSize() <= kLargestDwarf &&
                   file_.binary->debug_info() != nullptr) {}

bool PlannedFile::IsOf(const Module& module) const {
  return module.path == file_.binary->path() && module.build_id == file_.binary->build_id();
}

FunctionId PlannedFile::Intern(uint32_t function, Catalog& catalog) const {
  const Binary& binary = *file_.binary;
  const Symbol* symbol = file_.plan.origins[function].symbol;
  if (symbol == nullptr) {
    return catalog.Intern(Function{.name = file_.NameOf(function),
                                   .module = catalog.Intern(Module{.name = "[library]"})});
  }
  const Module module{std::string(binary.name()), binary.path(), binary.build_id()};
  const Address address = file_.plan.origins[function].shown_at;
  const SourceLine source =
      (has_sources_ ? binary.SourceOf(address) : std::nullopt).value_or(SourceLine());
  return catalog.Intern(Function{file_.NameOf(function), catalog.Intern(module),
                                 FunctionKind::kUser, address, source.file, source.line});
}

}  // namespace bg
