// A second real library, in C++: Debian's RE2, linked statically. Prints the job's own duration.
#include <re2/re2.h>

#include <chrono>
#include <cstdio>
#include <string>

int main() {
  const auto start = std::chrono::steady_clock::now();
  int matches = 0;
  for (int i = 0; i < 120; ++i) {
    const RE2 pattern("(\\w+)@(host|server)" + std::to_string(i) + "\\.(com|org|net):([0-9]{2,5})");
    std::string user;
    matches +=
        RE2::PartialMatch("to admin@server" + std::to_string(i) + ".org:8080", pattern, &user);
  }
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start;
  std::printf("NS %lld\n", static_cast<long long>(time.count()));
  return matches == 120 ? 0 : 1;
}
