// nested_calls N: makes N calls, rounded up to a multiple of ten, up to four deep.
#include <stdlib.h>

static volatile long sink;

__attribute__((noipa)) void hash_key(void) { ++sink; }

__attribute__((noipa)) void next_token(void) { ++sink; }

__attribute__((noipa)) void parse_field(void) {
  next_token();
  hash_key();
  ++sink;
}

__attribute__((noipa)) void handle_request(void) {
  for (int field = 0; field < 3; ++field) parse_field();
  ++sink;
}

int main(int argc, char** argv) {
  for (long left = argc > 1 ? atol(argv[1]) : 0; left > 0; left -= 10) handle_request();
  return 0;
}
