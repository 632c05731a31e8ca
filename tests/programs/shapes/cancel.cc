// pthread_cancel unwinds a thread that is blocked two calls deep, and runs its destructors.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/acceptance/cases/case.h"

TRACED void release() { sink = sink + puts("released"); }
struct Guard {
  __attribute__((always_inline)) ~Guard() { release(); }
};

TRACED void blocked() { sink = sink + pause(); }
TRACED void holder() {
  Guard guard;
  blocked();
}
TRACED void* worker(void*) {
  holder();
  sink = 1;
  return nullptr;
}

int main() {
  pthread_t thread;
  void* result = nullptr;
  pthread_create(&thread, nullptr, worker, nullptr);
  pthread_cancel(thread);
  pthread_join(thread, &result);
  return result != PTHREAD_CANCELED;
}
