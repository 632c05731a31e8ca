// Writes a function into anonymous memory and calls it, as a JIT compiler does.
#include <sys/mman.h>

#include "tests/acceptance/cases/case.h"

enum { PAGE = 4096, RET = 0xc3 };

TRACED void run(void (*function)(void)) {
  function();
  sink++;
}

int main(void) {
  unsigned char* code = mmap(0, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (code == MAP_FAILED) return 1;
  code[0] = RET;
  if (mprotect(code, PAGE, PROT_READ | PROT_EXEC) != 0) return 1;
  run((void (*)(void))code);
  return 0;
}
