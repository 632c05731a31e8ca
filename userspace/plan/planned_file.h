// A file's plan as the reading thread sees it: with ids for its sites, and names.
#pragma once

#include "userspace/model/hit.h"
#include "userspace/plan/process_plan.h"

namespace bg {

class PlannedFile final : public ProbeSet {
 public:
  PlannedFile(FilePlan file, SiteId first_site);

  const FilePlan& file() const { return file_; }
  const ProbePlan& plan() const override { return file_.plan.probes; }
  SiteId first_site() const override { return first_site_; }
  bool IsOf(const Module& module) const override;
  FunctionId Intern(uint32_t function, Catalog& catalog) const override;

 private:
  const FilePlan file_;
  const SiteId first_site_;
  const bool has_sources_;
};

}  // namespace bg
