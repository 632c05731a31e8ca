// A leaf whose exit is probed ahead of a store that faults, while a timer keeps interrupting it.
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

#include "tests/acceptance/cases/case.h"

static sigjmp_buf recovery;
static int* volatile nowhere;

TRACED void boom(int* p) { *p = 1; }
// NOLINTBEGIN(bugprone-signal-handler): on Linux both calls are safe here.
TRACED void on_fault(int number) { siglongjmp(recovery, number); }
TRACED void on_timer(int number) { sink += ualarm(40, 0) + number; }
// NOLINTEND(bugprone-signal-handler)

int main(void) {
  signal(SIGSEGV, on_fault);
  signal(SIGALRM, on_timer);
  ualarm(40, 0);
  for (volatile int lap = 0; lap < 2000; ++lap) {
    if (sigsetjmp(recovery, 1) == 0) boom(nowhere);
  }
  signal(SIGALRM, SIG_IGN);
  return 0;
}
