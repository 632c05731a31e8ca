// C++ names, and calls that have somewhere to resume when they throw.
#include <cstdio>

namespace shop {

struct Receipt {
  ~Receipt() { std::puts("printed"); }
};

template <typename T>
__attribute__((noipa)) void Charge(T amount) {
  if (amount > 1) throw amount;
}

__attribute__((noipa)) void Checkout(int amount) {
  const Receipt receipt;
  Charge(amount);
}

}  // namespace shop

int main(int argc, char**) { shop::Checkout(argc); }
