// Which arguments and results are wanted of which functions: -A, -R and --auto-args.
#pragma once

#include <memory>
#include <string>

#include "userspace/plan/process_plan.h"

namespace bg {

// Adds what one -A or -R asks for.
Status AddValueRequests(const std::string& text, bool of_results, Selection& selection);

// Null if nothing is wanted of the function, which has these names.
std::shared_ptr<const Signature> SignatureOf(const Selection& selection, const Binary& binary,
                                             const Symbol& symbol,
                                             const std::vector<std::string>& names);
// The same for a library function that `caller` imports.
std::shared_ptr<const Signature> SignatureOfImport(const Selection& selection, const Binary& caller,
                                                   std::string_view import);

// A sentence for each option that gives no value in any of `plans`, which says why.
std::vector<std::string> FruitlessValueOptions(const Selection& selection,
                                               std::span<const FilePlan* const> plans);

}  // namespace bg
