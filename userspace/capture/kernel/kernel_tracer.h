// The instrument behind -k and -K. It comes after the tracer, whose stacks its events lie on.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "userspace/capture/session/instrument.h"

namespace re2 {
class RE2;
}

namespace bg {

using KernelPattern = std::shared_ptr<const re2::RE2>;

// A regular expression, found anywhere in a function's name.
Result<KernelPattern> ParseKernelPattern(const std::string& text);
// The best first.
std::vector<std::string> KernelProbeMethods();

struct KernelTracerOptions {
  std::vector<KernelPattern> functions;
  std::string method;           // Empty for the first that works.
  double overhead_percent = 0;  // Its part of the budget; zero for none.
};

std::unique_ptr<Instrument> MakeKernelTracer(KernelTracerOptions options);

// For `doctor`. Each loads and attaches.
Status CheckKernelEvents();
Status CheckKernelProbeMethod(const std::string& method);

}  // namespace bg
