// `sometimes` is inlined in one caller and called by another, `always` has no code of its own, and
// `never` is only called. With -DOTHER_UNIT, this is a unit that inlines `shared`.
#include "tests/acceptance/cases/case.h"

inline __attribute__((always_inline)) void shared(void) { __asm__ volatile("nop"); }

#ifdef OTHER_UNIT
TRACED void elsewhere(void) {
  shared();
  sink++;
}
#else
extern inline void shared(void);
void elsewhere(void);

static inline __attribute__((always_inline)) void always(void) { sink += 2; }
static inline __attribute__((always_inline)) void sometimes(void) { sink += 3; }
TRACED void never(void) { sink += 4; }

int main(void) {
  void (*volatile by_pointer)(void) = sometimes;
  by_pointer();
  by_pointer = shared;
  by_pointer();
  sometimes();
  always();
  never();
  elsewhere();
  return 0;
}
#endif
