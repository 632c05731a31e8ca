// The parts of a demangled name of C++, Rust or Go. A name is arbitrary bytes, so brackets that do
// not pair are taken as plain text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bg {

// Template arguments, or the parameters of a function that encloses a lambda.
struct ArgumentList {
  size_t open = 0;  // The positions of its brackets.
  size_t close = 0;
  size_t depth = 0;  // How many other lists hold it.
};

// In the order in which they open.
std::vector<ArgumentList> ArgumentListsOf(std::string_view name);

// Without the tag that tells one part or copy of a function from another, as in "fetch [resume]".
std::string_view WithoutTag(std::string_view name);

// The name as one would type it: "Queue::pop" for "Queue<int>::pop", "v1.API.query" for
// "v1.(*API).query", and "Job::fmt" for "<Job as Display>::fmt".
std::string BareName(std::string_view name);

// Whether `name` is `end` with a namespace, a class or a package before it.
bool IsQualifiedForm(std::string_view name, std::string_view end);

}  // namespace bg
