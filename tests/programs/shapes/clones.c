// gcc -O3 makes several symbols of each of these functions, and one address of two names.
#include <stdio.h>

#include "tests/acceptance/cases/case.h"

#define EIGHT_TIMES(code) code code code code code code code code

TRACED void work(long x) { sink += x; }
TRACED __attribute__((cold)) void complain(void) { sink++; }

// Gets a part, split.part.0. Its callers inline the first line, unless they call by pointer.
void split(long x) {
  if (__builtin_expect(x < 0, 1)) return;
  EIGHT_TIMES(EIGHT_TIMES(sink += fflush(stdout);))
  work(x);
  sink++;
}
TRACED void inlines_head(long x) {
  split(x);
  sink++;
}

// Gets a copy for each constant.
static __attribute__((noinline)) void scaled(long x, long by) {
  for (long i = 0; i < x; i++) sink += sink / by;
  work(x);
  sink++;
}

TRACED void has_cold_part(long x) {
  if (x == 3) {
    complain();
    work(x);
  }
  sink++;
}

TRACED void named(void) { sink++; }
void also_named(void) __attribute__((alias("named")));

int main(void) {
  void (*volatile by_pointer)(long) = split;
  for (long i = 0; i < 10; i++) {
    by_pointer(i - 4);
    inlines_head(i);
    scaled(i, 2);
    scaled(i, 16);
    has_cold_part(i);
    named();
    also_named();
  }
  return 0;
}
