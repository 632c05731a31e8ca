// What the functions of one file are called in a run. Where code has several names, the one that
// an option asked for is shown, and an ifunc's implementations answer to the ifunc's name.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "userspace/model/catalog.h"
#include "userspace/plan/selection/selection.h"

namespace bg {

class FunctionNames {
 public:
  // `binary` must outlive it.
  FunctionNames(const Selection& selection, const Binary& binary);

  // All that patterns can match. The first is the one that is shown.
  std::vector<std::string> Of(const Symbol& symbol) const;
  // A function with its names filled in, and nothing else.
  Function Describe(const Symbol& symbol) const;
  // Whether it is the resolver of an ifunc whose implementations stand for it.
  bool HasImplementations(const Symbol& symbol) const;

 private:
  const Binary& binary_;
  std::vector<ProbePattern> asking_;  // Those that choose functions of this file.
  // The resolvers that may choose each implementation. Empty unless a pattern matches an ifunc.
  std::multimap<const Symbol*, const Symbol*> resolvers_;
};

}  // namespace bg
