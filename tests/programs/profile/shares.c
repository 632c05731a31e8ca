// Spends 70% and 30% of its CPU time in two functions, and sleeps in a third.
// Usage: shares CPU_MS SLEEP_MS
#include <stdlib.h>
#include <time.h>

volatile unsigned long sink;

static long long cpu_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(long long ms) {
  for (const long long end = cpu_ns() + ms * 1000000; cpu_ns() < end;) {
    for (int i = 0; i < 50000; ++i) sink += i;
  }
}

__attribute__((noipa)) void seventy(int ms) { spin(ms * 7 / 10); }
__attribute__((noipa)) void thirty(int ms) { spin(ms * 3 / 10); }

__attribute__((noipa)) void nap(int ms) {
  nanosleep(&(struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000}, NULL);
  ++sink;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int ms = atoi(argv[1]);
  seventy(ms);
  nap(atoi(argv[2]));
  thirty(ms);
  return 0;
}
