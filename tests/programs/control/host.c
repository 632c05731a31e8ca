#include "tests/programs/control/host.h"

#include <setjmp.h>

#include "tests/acceptance/cases/case.h"

static jmp_buf catcher;

KEEP_CALL static void call_from_below(callback function, int depth) {
  volatile char room[depth];
  room[0] = 1;
  function();
  sink += room[0];
}

void host_try(callback first, callback second) {
  if (setjmp(catcher) == 0) {
    first();
  } else {
    call_from_below(second, 512);
  }
  sink++;
}

void host_fail(void) { longjmp(catcher, 1); }

void host_dispatch(const callback* each, int count) {
  for (int i = 0; i < count; i++) each[i]();
  sink++;
}

void host_sequence(callback first, callback second) {
  first();
  call_from_below(second, 512);
  sink++;
}

void host_idle(void) { sink++; }

void host_scatter(callback function, int count) {
  for (int i = 0; i < count; i++) call_from_below(function, i % 2 * i * 16 + 1);
  sink++;
}
