// leaf calls N            calls a leaf N times, and prints the nanoseconds that took
// leaf threads N SECONDS  calls it flat out on N threads, and prints how often
// leaf nested N LAPS      runs N times a function that makes 1,000 calls of LAPS laps each, and
//                         prints the median nanoseconds of one
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifndef STRAIGHT
#define STRAIGHT 0
#endif

enum { MAX_THREADS = 1024, MAX_ROUNDS = 1000, CALLS_IN_ROUND = 1000 };

static atomic_bool has_ended;
static atomic_long all_calls;

__attribute__((always_inline)) static inline long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

// It starts with a push. Unless it is STRAIGHT, a loop keeps its entry and its exit apart.
__attribute__((noipa)) long leaf(long laps) {
  do {
    __asm__ volatile("" ::: "rbx");
  } while (!STRAIGHT && --laps > 0);
  return laps;
}

__attribute__((noipa)) void one_millisecond(long laps) {
  for (int i = 0; i < CALLS_IN_ROUND; i++) leaf(laps);
}

static void* call_flat_out(void* unused) {
  long calls = 0;
  for (; !has_ended; calls++) leaf(1);
  all_calls += calls;
  return unused;
}

static int by_value(const void* a, const void* b) {
  return (*(const long*)a > *(const long*)b) - (*(const long*)a < *(const long*)b);
}

static long run_nested(long rounds, long laps) {
  static long times[MAX_ROUNDS];
  for (long round = 0; round < rounds; round++) {
    const long start = now();
    one_millisecond(laps);
    times[round] = now() - start;
  }
  qsort(times, rounds, sizeof *times, by_value);
  return times[rounds / 2];
}

static long run_threads(long count, long seconds) {
  static pthread_t threads[MAX_THREADS];
  for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, call_flat_out, NULL);
  sleep(seconds);
  has_ended = 1;
  for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
  return all_calls;
}

int main(int argc, char** argv) {
  const long count = argc > 2 ? atol(argv[2]) : 0;
  const long second = argc > 3 ? atol(argv[3]) : 0;
  if (count <= 0) return 2;
  if (strcmp(argv[1], "threads") == 0 && count <= MAX_THREADS) {
    printf("CALLS %ld\n", run_threads(count, second));
  } else if (strcmp(argv[1], "nested") == 0 && count <= MAX_ROUNDS) {
    printf("NS %ld\n", run_nested(count, second));
  } else {
    const long start = now();
    for (long i = 0; i < count; i++) leaf(1);
    printf("NS %ld\n", now() - start);
  }
  return 0;
}
