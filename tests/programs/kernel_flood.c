// Makes system calls as fast as it can, from functions too hot for a budget. Half way, one call of
// a frequent kind is slow. Usage: kernel_flood LAPS
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))

static volatile long sink;

TRACED void ask_parent(void) { sink += getppid(); }
TRACED void ask_group(void) { sink += getpgrp(); }
TRACED void glance(void) { sink += poll(NULL, 0, 0); }
TRACED void linger(void) { sink += poll(NULL, 0, 40); }

TRACED void lap(void) {
  ask_parent();
  ask_group();
  glance();
  for (int i = 0; i < 1000; i++) sink += i;
}

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const long laps = atol(arguments[1]);
  for (long done = 0; done < laps; done++) {
    lap();
    if (done == laps / 2) linger();
  }
  return 0;
}
