// A handler interrupts a leaf, on a signal stack that lies above the thread's frames.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/acceptance/cases/case.h"

static volatile sig_atomic_t is_waiting, is_handled;

TRACED void note(void) { is_handled = 1; }
TRACED void handler(int number) {
  if (is_waiting) note();
  sink += number;
}
TRACED void wait_for_signal(void) {
  is_handled = 0;
  is_waiting = 1;
  while (!is_handled) continue;
  is_waiting = 0;
}

int main(void) {
  char room[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
  ualarm(2000, 2000);
  for (int i = 0; i < 5; i++) wait_for_signal();
  signal(SIGALRM, SIG_IGN);
  puts("done");
  return 0;
}
