// After a line of input, each of many new threads calls `leaf` from another depth of its stack.
// For some the stack pointer is then just above a page that was never touched.
#include <alloca.h>
#include <pthread.h>
#include <stdio.h>

#include "tests/acceptance/cases/case.h"

enum { THREADS = 48, STEP = 64 };
// With this size the first such page is less than a page away from the thread's own storage.
enum { STACK_SIZE = 128 << 10, USED_SIZE = (64 << 10) + 1536 };
static char stacks[THREADS][STACK_SIZE] __attribute__((aligned(4096)));
static pthread_barrier_t barrier;

TRACED void leaf(void) { sink++; }

TRACED void padded(long size) {
  char* volatile padding = alloca(size);
  leaf();
  sink += padding != NULL;
}

// The threads have probes only from the second barrier on, so their callers need a snapshot.
TRACED void* waiter(void* size) {
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  padded((long)size);
  sink++;
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  pthread_barrier_init(&barrier, NULL, THREADS + 1);
  for (long i = 0; i < THREADS; i++) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stacks[i], USED_SIZE);
    pthread_create(&threads[i], &attributes, waiter, (void*)(i * STEP));
  }
  pthread_barrier_wait(&barrier);
  puts("ready");
  fflush(stdout);
  getchar();
  pthread_barrier_wait(&barrier);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  return 0;
}
