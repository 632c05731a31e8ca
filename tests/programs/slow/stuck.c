// Threads that stand still in ways of their own. It prints "ready" once they do. The argument is
// the number of further threads that wait for one mutex.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline, noipa))

static pthread_mutex_t checking = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t savings;
static pthread_mutex_t busy = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t abandoned = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t holding;
static pthread_t spinning;
static volatile long sink;

static void hold_and_take(pthread_mutex_t* first, pthread_mutex_t* second) {
  pthread_mutex_lock(first);
  pthread_barrier_wait(&holding);
  pthread_mutex_lock(second);
}

FUNCTION void* debit(void* unused) {
  hold_and_take(&checking, &savings);
  return unused;
}

FUNCTION void* credit(void* unused) {
  hold_and_take(&savings, &checking);
  return unused;
}

FUNCTION void* spinner(void* unused) {
  pthread_mutex_lock(&busy);
  pthread_rwlock_wrlock(&table);
  pthread_barrier_wait(&holding);
  for (;;) sink++;
  return unused;
}

FUNCTION void* waiter(void* mutex) {
  pthread_mutex_lock(mutex);
  return mutex;
}

FUNCTION void* reader(void* unused) {
  pthread_rwlock_rdlock(&table);
  return unused;
}

FUNCTION void* joiner(void* unused) {
  pthread_join(spinning, NULL);
  return unused;
}

FUNCTION void read_config(void) { sink = getchar(); }

static pthread_t start(void* (*body)(void*), const char* name, void* argument) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  pthread_t thread;
  if (pthread_create(&thread, &small, body, argument) != 0) abort();
  pthread_setname_np(thread, name);
  return thread;
}

int main(int count, char** arguments) {
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&savings, &robust);
  pthread_barrier_init(&holding, NULL, 4);
  pthread_join(start(waiter, "leaver", &abandoned), NULL);
  start(debit, "debit", NULL);
  start(credit, "credit", NULL);
  spinning = start(spinner, "spinner\033[2J", NULL);
  pthread_barrier_wait(&holding);
  start(waiter, "orphan", &abandoned);
  start(reader, "reader", NULL);
  start(joiner, "joiner", NULL);
  for (long i = count > 1 ? strtol(arguments[1], NULL, 10) : 0; i > 0; i--)
    start(waiter, "waiter", &busy);
  puts("ready");
  fflush(stdout);
  read_config();
  return 0;
}
