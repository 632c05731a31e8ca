// For -fbasic-block-sections: loops, a switch with a table, and landing pads, each block apart.
// With an argument it spins in `leaf` until it is ended.
#include <cstdio>

#include "tests/acceptance/cases/case.h"

TRACED void leaf(long laps) {
  for (long i = 0; i < laps; i++) sink = sink + 1;
}

TRACED void fail(int code) {
  if (code % 4 == 0) throw code;
}

TRACED void choose(int code) {
  switch (code) {
    case 0:
      leaf(1);
      break;
    case 1:
      sink = sink * 3;
      break;
    case 2:
      leaf(2);
      leaf(3);
      break;
    case 3:
      sink = sink - 5;
      break;
    case 4:
      sink = sink ^ 9;
      break;
    default:
      sink = 0;
  }
  sink = sink + 1;
}

TRACED void outer(int code) {
  try {
    if (code > 1) fail(code + 1);
    choose(code);
  } catch (int) {
    leaf(4);
  }
  try {
    if (code < 5) fail(code);
  } catch (long) {
    sink = 0;
  } catch (int) {
    leaf(4);
  }
  sink = sink + 1;
}

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    std::puts("spinning");
    std::fflush(stdout);
    leaf(1L << 60);
  }
  for (int code = 0; code < 6; code++) outer(code);
  std::printf("%ld\n", sink);
}
