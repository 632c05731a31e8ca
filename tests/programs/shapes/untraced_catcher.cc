// A clean-up, a catch clause and a setjmp, each in a function that is not traced and calls no
// traced one directly. What follows each landing goes deeper into the stack than the unwound call
// was.
#include <setjmp.h>

#include "tests/acceptance/cases/case.h"

static jmp_buf landing;

TRACED void throws() {
  if (sink >= 0) throw 1;
}
TRACED void jumps() {
  if (sink >= 0) longjmp(landing, 1);
}
TRACED void note() { sink = sink + 1; }

// It returns unseen, and the next hit is that of a setjmp.
TRACED void idle() { sink = 0; }
static void (*volatile onward)() = idle;
TRACED void forwards() {
  idle();
  onward();
}

TRACED void through(void (*volatile function)()) {
  function();
  sink = sink + 1;
}
TRACED void note_from_deep_down() {
  volatile char room[512];
  room[0] = 0;
  note();
  sink = sink + room[0];
}
struct Guard {
  __attribute__((always_inline)) ~Guard() { note_from_deep_down(); }
};

TRACED void cleans_up() {
  Guard guard;
  through(throws);
}
TRACED void catches() {
  try {
    cleans_up();
  } catch (int) {
    note_from_deep_down();
  }
}
TRACED void sets_jump() {
  if (setjmp(landing) == 0) through(jumps);
  note_from_deep_down();
}

int main() {
  for (int i = 0; i < 3; ++i) {
    catches();
    through(forwards);
    sets_jump();
  }
  return 0;
}
