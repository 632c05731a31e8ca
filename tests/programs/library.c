// A library for obedient.c.
#include "tests/acceptance/cases/case.h"

TRACED static void library_step(void) { sink++; }

TRACED void library_work(void) {
  library_step();
  sink++;
}
