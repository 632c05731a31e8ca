// Calls the C library in a loop, in a tail call, and with POINTER through a pointer too.
#include <stdio.h>
#include <unistd.h>

#include "tests/acceptance/cases/case.h"

#ifdef POINTER
static pid_t (*volatile ask)(void) = getpgrp;
#endif

TRACED void leaf(long laps) {
  for (long i = 0; i < laps; i++) sink += getppid() > 0;
}

TRACED void outer(long laps) {
  leaf(laps);
  leaf(laps);
  sink++;
}

TRACED int finish(void) { return puts("done"); }

int main(void) {
  for (int i = 0; i < 3; i++) outer(5);
#ifdef POINTER
  sink += ask();
#endif
  sink += finish();
  return 0;
}
