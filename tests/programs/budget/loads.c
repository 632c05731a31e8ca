// Loads that are hard on the budget. It carries out one command a line, and answers "done".
//
//   requests N    N requests of 4,000 tiny calls each, with a pause after each
//   tight N       N short requests, flat out
//   spread N      N requests that go round all of PLUGINS functions, 20 in each
//   threads N     N requests, each in a thread of its own
//   workers N     forks N workers, each of which waits for `release` and then makes 5 requests
//   release       lets them, and waits until they have ended
//   crash N       a child has N quiet calls and 20 others, and then crashes
//   realtime      becomes a real-time thread
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/acceptance/cases/case.h"

#ifndef PLUGINS
#define PLUGINS 20
#endif
#include "tests/programs/budget/plugins.h"

static int gate[2];

TRACED void acquire(void) { sink++; }
TRACED void release(void) { sink++; }

TRACED void handle(int pairs) {
  for (int i = 0; i < pairs; i++) {
    acquire();
    release();
  }
  sink++;
}

TRACED void dispatch(void) {
  static unsigned next;
  for (int i = 0; i < 20; i++) plugins[next++ % PLUGINS]();
  sink++;
}

TRACED void* serve_one(void* unused) {
  handle(6);
  return unused;
}

static void in_a_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, serve_one, NULL);
  pthread_join(thread, NULL);
}

static void request_and_pause(int pairs, int microseconds) {
  handle(pairs);
  usleep(microseconds);
}

TRACED void work_when_released(void) {
  char nothing = 0;
  close(gate[1]);
  sink += read(gate[0], &nothing, 1);
  for (int i = 0; i < 5; i++) request_and_pause(200, 100000);
  _exit(0);
}

TRACED void routine(void) { sink += usleep(2000); }
TRACED void last_words(void) { sink += usleep(2000); }

TRACED void boom(volatile int* nowhere) {
  *nowhere = 1;  // NOLINT(clang-analyzer-core.NullDereference)
  sink += getpid();
}

static void crash_after(long calls) {
  for (long i = 0; i < calls; i++) routine();
  for (int i = 0; i < 20; i++) last_words();
  boom(NULL);
}

static long count_of(const char* line, const char* command) {
  char word[16];
  long count = 1;
  return sscanf(line, "%15s %ld", word, &count) >= 1 && strcmp(word, command) == 0 ? count : 0;
}

int main(void) {
  if (pipe(gate) != 0) return 1;
  for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    for (long i = count_of(line, "requests"); i > 0; i--) request_and_pause(2000, 5000);
    for (long i = count_of(line, "tight"); i > 0; i--) handle(10);
    for (long i = count_of(line, "spread"); i > 0; i--) dispatch();
    for (long i = count_of(line, "threads"); i > 0; i--) in_a_thread();
    for (long i = count_of(line, "workers"); i > 0; i--) {
      if (fork() == 0) work_when_released();
    }
    if (count_of(line, "release")) close(gate[1]);
    if (count_of(line, "crash") && fork() == 0) crash_after(count_of(line, "crash"));
    while (!count_of(line, "workers") && wait(NULL) > 0) sink++;
    const struct sched_param priority = {10};
    if (count_of(line, "realtime") && sched_setscheduler(0, SCHED_FIFO, &priority) != 0) return 1;
    puts("done");
  }
  return 0;
}
