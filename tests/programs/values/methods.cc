// C++ ways of passing values, and a call that has no result because it throws.
#include <stdexcept>
#include <string>

volatile long sink;

struct Counter {
  long total = 0;
  __attribute__((noipa)) long Add(int amount) { return total += amount; }
};

// Small enough for registers, but passed by reference for its destructor.
struct Guard {
  long first = 1;
  long second = 2;
  ~Guard() { sink = first; }
};

__attribute__((noipa)) size_t Length(const std::string& text) { return text.size(); }
__attribute__((noipa)) std::string Repeat(int times) { return std::string(times, 'z'); }
// NOLINTNEXTLINE(performance-unnecessary-value-param): how it is passed is what is tested.
__attribute__((noipa)) int AfterGuard(Guard guard, int value) { return guard.second + value; }

__attribute__((noipa)) int Checked(int value) {
  if (value < 0) throw std::invalid_argument("negative");
  return value;
}

int main() {
  Counter counter;
  counter.Add(-5);
  Length("short");
  Repeat(20);
  AfterGuard({}, 9);
  try {
    Checked(-1);
  } catch (const std::exception&) {
    Checked(4);
  }
}
