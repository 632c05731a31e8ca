// A file's plan as the reading thread sees it: with ids for its sites, and names.
#pragma once

#include "userspace/model/hit.h"
#include "userspace/plan/process_plan.h"

namespace bg {

class PlannedFile final : public ProbeSet {
 public:
  // `capacity` is the most sites, and the most functions, that its plan may come to have.
  PlannedFile(std::shared_ptr<const FilePlan> file, SiteId first_site, size_t capacity);

  // These two are for any thread.
  const std::shared_ptr<const Binary>& binary() const { return binary_; }
  SiteId first_site() const override { return first_site_; }

  // The rest is for the reading thread.
  void Extend(std::shared_ptr<const FilePlan> file) { file_ = std::move(file); }
  const ProbePlan& plan() const override { return file_->plan.probes; }
  size_t capacity() const override { return capacity_; }
  bool IsOf(const Module& module) const override;
  std::optional<uint32_t> FunctionAround(Address address) const override;
  FunctionId Intern(uint32_t function, Catalog& catalog) const override;

 private:
  std::shared_ptr<const FilePlan> file_;
  const std::shared_ptr<const Binary> binary_;
  const SiteId first_site_;
  const size_t capacity_;
  const DebugInfo* const dwarf_;  // May be null.
};

// The place among the file's deferred functions of the one whose code is at `address`.
std::optional<uint32_t> DeferredFunctionAround(const FilePlan& file, Address address);

}  // namespace bg
