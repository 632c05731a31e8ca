// Phases that filters can tell apart by name, depth, duration, thread and time.
//
// filter_phases [NS]: starts when its input ends. The late phase waits until the monotonic clock
// reads NS. Prints the clock between the phases, and the second thread's id.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile int sum;
static pid_t worker_tid;

void leaf(void) { sum++; }

void middle(void) {
  leaf();
  leaf();
}

void countdown(int n) {
  if (n > 0) countdown(n - 1);
  leaf();
}

void nap(void) {
  leaf();
  usleep(300000);
}

void early(void) {
  middle();
  countdown(2);
}

void late(void) {
  middle();
  nap();
}

void* worker(void* unused) {
  worker_tid = gettid();
  middle();
  return unused;
}

int main(int argc, char** argv) {
  getchar();
  early();
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  pthread_join(thread, NULL);

  struct timespec between;
  clock_gettime(CLOCK_MONOTONIC, &between);
  const long ns = argc > 1 ? atol(argv[1]) : 0;
  const struct timespec until = {ns / 1000000000, ns % 1000000000};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);

  late();
  printf("%ld.%09ld %d\n", between.tv_sec, between.tv_nsec, worker_tid);
  return 0;
}
