// A linker that folds identical code leaves one function for the first two.
#include "tests/acceptance/cases/case.h"

TRACED void on_read(void) { sink++; }
TRACED void on_write(void) { sink++; }
TRACED void on_close(void) { sink--; }

int main(void) {
  on_read();
  for (int i = 0; i < 3; i++) on_write();
  on_close();
  return 0;
}
