// With -finstrument-functions, hooks of the program's own count calls and check return addresses.
#include <stdio.h>

#include "tests/acceptance/cases/case.h"

#define HOOK __attribute__((no_instrument_function, noinline))

static void* sites[8];
static int depth, entries, mismatches;

HOOK void __cyg_profile_func_enter(void* function, void* site) {
  entries++;
  mismatches += (char*)site - (char*)function > 4096 && depth > 0;
  sites[depth++] = site;
}
HOOK void __cyg_profile_func_exit(void* function, void* site) {
  (void)function;
  mismatches += sites[--depth] != site;
}

TRACED void leaf(void) { sink++; }
TRACED void middle(void) {
  leaf();
  leaf();
}

int main(void) {
  for (int i = 0; i < 3; i++) middle();
  printf("%d entries, %d mismatches\n", entries, mismatches);
  return 0;
}
