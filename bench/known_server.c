// A stand-in for a server, which counts its own calls so that a tracer's figures can be held
// against the truth.
//
//   known_server WORKERS threads|processes|spinning REQUESTS_A_SECOND
//
// At a rate of 0 it runs flat out. Otherwise requests arrive at random times, and latency counts
// from the arrival, so a stall shows in every request that queues behind it. Workers sleep between
// requests, unless they are `spinning` threads. The mix of reads and writes flips every 300 ms.
// Built with -DPLUGINS=N it has N more functions, a tenth of which run.
//
// Each line of input is answered with a line of JSON: the calls and latencies since the last. The
// line `scan` first runs one long operation that is made of tiny calls.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

// clang-format off
#define COUNTED_FUNCTIONS(X) \
  X(handle) X(parse) X(next_token) X(classify) X(read_key) X(write_key) X(hash_key) \
  X(probe_bucket) X(append_log) X(checksum) X(render) X(put_field) X(compact)
// clang-format on
#define AS_INDEX(name) INDEX_##name,
#define AS_NAME(name) #name,
#define TRACED __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))
#define COUNT(name) own_tally->calls[INDEX_##name]++

enum { COUNTED_FUNCTIONS(AS_INDEX) FUNCTION_COUNT };
// Latencies are counted in steps of 1 us up to 4 ms, and of 1 ms from there.
enum { FINE_BUCKETS = 4000, BUCKETS = 8000, SECOND_NS = 1000000000 };

struct tally {
  uint64_t calls[FUNCTION_COUNT];
  uint64_t latencies[BUCKETS];
};

static const char* const function_names[] = {COUNTED_FUNCTIONS(AS_NAME)};
static struct tally* tallies;  // One for each worker, shared between processes.
static long workers;
static bool spins;
static uint64_t mean_gap_ns;
static __thread volatile struct tally* own_tally;
static __thread volatile uint64_t sink;
static __thread uint64_t random_state;

INLINE uint64_t draw(void) {
  random_state ^= random_state << 13;
  random_state ^= random_state >> 7;
  random_state ^= random_state << 17;
  return random_state;
}

INLINE void work(int steps) {
  uint64_t value = sink;
  for (int i = 0; i < steps; i++) value = value * 6364136223846793005U + (value >> 29);
  sink = value;
}

INLINE uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * (uint64_t)SECOND_NS + now.tv_nsec;
}

#ifdef PLUGINS
#include "tests/programs/budget/plugins.h"
INLINE void run_plugins(void) {
  for (int i = 0; i < 4; i++) plugins[draw() % (PLUGINS / 10) * 10]();
}
#else
INLINE void run_plugins(void) {}
#endif

// A function that only works.
#define LEAF(name, steps)  \
  TRACED void name(void) { \
    COUNT(name);           \
    work(steps);           \
  }
LEAF(classify, 12)
LEAF(hash_key, 500)
LEAF(probe_bucket, 200)
LEAF(checksum, 2500)
LEAF(put_field, 30)
LEAF(compact, 40000)

TRACED void next_token(void) {
  COUNT(next_token);
  classify();
  work(20);
}

TRACED void parse(void) {
  COUNT(parse);
  for (uint64_t tokens = 4 + draw() % 24; tokens > 0; tokens--) next_token();
  work(150);
}

TRACED void read_key(void) {
  COUNT(read_key);
  hash_key();
  for (uint64_t tries = 1 + draw() % 4; tries > 0; tries--) probe_bucket();
  work(40);
}

TRACED void append_log(void) {
  COUNT(append_log);
  checksum();
  work(300);
}

TRACED void write_key(void) {
  COUNT(write_key);
  hash_key();
  probe_bucket();
  append_log();
  work(40);
}

TRACED void render(void) {
  COUNT(render);
  for (int fields = 0; fields < 8; fields++) put_field();
  work(700);
}

TRACED void handle(uint64_t write_percent) {
  COUNT(handle);
  parse();
  if (draw() % 100 < write_percent) {
    write_key();
  } else {
    read_key();
  }
  run_plugins();
  render();
  if (draw() % 400 == 0) compact();
  work(10);
}

TRACED void match_key(int steps) { work(steps); }

TRACED void visit_key(void) {
  match_key(20);
  work(20);
}

TRACED void scan(void) {
  for (int key = 0; key < 1000000; key++) visit_key();
}

INLINE uint64_t bucket_of(uint64_t microseconds) {
  if (microseconds < FINE_BUCKETS) return microseconds;
  const uint64_t bucket = FINE_BUCKETS + (microseconds - FINE_BUCKETS) / 1000;
  return bucket < BUCKETS ? bucket : BUCKETS - 1;
}

TRACED void* serve(void* tally) {
  own_tally = tally;
  const long number = (struct tally*)tally - tallies;
  random_state = 88172645463325252U + number;
  prctl(PR_SET_TIMERSLACK, 1);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  uint64_t now = now_ns();
  for (uint64_t arrival = now + mean_gap_ns * number / workers;;) {
    const struct timespec until = {(time_t)(arrival / SECOND_NS), (long)(arrival % SECOND_NS)};
    if (now < arrival && !spins) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    while (now < arrival) now = now_ns();
    handle(now / 300000000 % 2 ? 80 : 10);
    now = now_ns();
    own_tally->latencies[bucket_of((now - arrival) / 1000)]++;
    arrival = mean_gap_ns ? arrival + mean_gap_ns / 2 + draw() % mean_gap_ns : now;
  }
}

static long percentile_us(const struct tally* tally, double part) {
  uint64_t all = 0;
  for (int bucket = 0; bucket < BUCKETS; bucket++) all += tally->latencies[bucket];
  long bucket = 0;
  for (uint64_t seen = 0; bucket < BUCKETS - 1; bucket++) {
    seen += tally->latencies[bucket];
    if ((double)seen >= part * (double)all) break;
  }
  return bucket < FINE_BUCKETS ? bucket : FINE_BUCKETS + (bucket - FINE_BUCKETS) * 1000;
}

static const struct tally* tally_since_last(void) {
  static struct tally before;
  static struct tally since;
  uint64_t* old = (uint64_t*)&before;
  for (size_t word = 0; word < sizeof before / sizeof *old; word++) {
    uint64_t sum = 0;
    for (long worker = 0; worker < workers; worker++) sum += ((uint64_t*)&tallies[worker])[word];
    ((uint64_t*)&since)[word] = sum - old[word];
    old[word] = sum;
  }
  return &since;
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fputs("usage: known_server WORKERS threads|processes|spinning REQUESTS_A_SECOND\n", stderr);
    return 2;
  }
  workers = strtol(argv[1], NULL, 10);
  spins = strcmp(argv[2], "spinning") == 0;
  const long rate = strtol(argv[3], NULL, 10);
  mean_gap_ns = rate > 0 ? SECOND_NS * workers / rate : 0;
  tallies = mmap(NULL, workers * sizeof *tallies, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (long number = 0; number < workers; number++) {
    pthread_t thread;
    if (strcmp(argv[2], "processes") != 0) {
      pthread_create(&thread, NULL, serve, &tallies[number]);
    } else if (fork() == 0) {
      serve(&tallies[number]);
    }
  }
  for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    const uint64_t start = now_ns();
    if (strcmp(line, "scan\n") == 0) scan();
    printf("{\"scan_ms\": %.1f, \"calls\": {", (double)(now_ns() - start) / 1e6);
    const struct tally* tally = tally_since_last();
    for (int i = 0; i < FUNCTION_COUNT; i++)
      printf("%s\"%s\": %lu", i > 0 ? ", " : "", function_names[i], tally->calls[i]);
    printf("}, \"p99_us\": %ld, \"p999_us\": %ld}\n", percentile_us(tally, 0.99),
           percentile_us(tally, 0.999));
  }
  return 0;
}
