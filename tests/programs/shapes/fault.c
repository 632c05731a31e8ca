// A store through a bad pointer, in a leaf so short that its exit is probed ahead of the store.
// With an argument, a handler mends the fault.
#include <signal.h>
#include <sys/mman.h>

#include "tests/acceptance/cases/case.h"

#ifndef CALL
#define CALL boom(page)
#define POINTED_AT 0
#endif

static int* page;

TRACED void boom(int* p) { *p = 1; }
TRACED void late_boom(int* p, int x) {
  if (x) *p = 1;
}
// NOLINTNEXTLINE(bugprone-signal-handler): on Linux this is a plain system call.
TRACED void mend(int number) { sink += mprotect(page, 4096, PROT_READ | PROT_WRITE) + number; }
static void (*volatile by_pointer)(int*) = POINTED_AT;

int main(int argc, char** argv) {
  (void)argv;
  page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (argc > 1) signal(SIGSEGV, mend);
  CALL;
  return by_pointer == boom && sink < 0;
}
