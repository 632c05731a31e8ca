// Calls ifuncs of the C library and of its own, directly and through a pointer.
#include <string.h>
#include <time.h>

#include "tests/acceptance/cases/case.h"

TRACED void add_slowly(void) { sink++; }
TRACED void add_quickly(void) { sink += 2; }
static void (*choose_add(void))(void) { return sink != 0 ? add_slowly : add_quickly; }
void add(void) __attribute__((ifunc("choose_add")));

TRACED void compare(const char* text) {
  int (*volatile by_pointer)(const char*, const char*) = strcmp;
  sink += strcmp(text, "a text that is too long to compare in line") != 0;
  sink += by_pointer(text, "") != 0;
  add();
  sink += time(NULL);
}

int main(int argc, char** argv) {
  for (int i = 0; i < 5; i++) compare(argv[argc - 1]);
  return 0;
}
