// For -fsplit-stack: a recursion that needs several segments of stack.
#include <stdio.h>

#include "tests/acceptance/cases/case.h"

TRACED void leaf(const volatile char* room) { sink += room[0]; }

TRACED void deep(int depth) {
  volatile char room[2000];
  room[0] = 1;
  if (depth > 0) deep(depth - 1);
  leaf(room);
  sink++;
}

int main(void) {
  for (int i = 0; i < 2; i++) deep(99);
  printf("%ld\n", sink);
  return 0;
}
