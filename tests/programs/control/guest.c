// Functions that end where no probe sees it, as host.c calls them. The argument says how.
#include <stdio.h>
#include <string.h>

#include "tests/acceptance/cases/case.h"
#include "tests/programs/control/host.h"

static volatile callback elsewhere = host_idle;

TRACED void next(void) { sink++; }

TRACED void gives_up(void) {
  host_fail();
  sink++;
}

TRACED void fails(void) {
  gives_up();
  sink++;
}

// The loop leaves no cheap place for a probe ahead of the jump.
TRACED void forwards(void) {
  for (int i = 0; i < sink % 3 + 1; i++) __asm__ volatile("");
  elsewhere();
}

TRACED void calls_back(void) {
  host_scatter(next, 1);
  sink++;
}

TRACED void calls_back_from_everywhere(void) {
  host_scatter(next, 5000);
  sink++;
}

int main(int argc, char** argv) {
  const char* how = argc > 1 ? argv[1] : "";
  static const callback in_turn[] = {forwards, next};
  for (int i = 0; i < 1000; i++) {
    if (strcmp(how, "longjmp") == 0) host_try(fails, next);
    if (strcmp(how, "deeper") == 0) host_sequence(forwards, next);
    if (strcmp(how, "same place") == 0) host_dispatch(in_turn, 2);
    if (strcmp(how, "callback") == 0) host_sequence(calls_back, next);
  }
  if (strcmp(how, "everywhere") == 0) host_sequence(calls_back_from_everywhere, next);
  printf("%ld\n", sink);
  return 0;
}
