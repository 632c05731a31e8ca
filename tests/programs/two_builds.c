// Functions that take a set time. With -DCHECKSUM_MS, two builds differ in one of them.
#include <time.h>

#ifndef CHECKSUM_MS
#define CHECKSUM_MS 10
#endif
#ifndef REQUESTS
#define REQUESTS 15
#endif

static inline __attribute__((always_inline)) void take(long ms) {
  nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL);
}

__attribute__((noipa)) void checksum(void) { take(CHECKSUM_MS); }

__attribute__((noipa)) void parse(void) { take(15); }

__attribute__((noipa)) void render(void) {
  checksum();
  take(12);
}

int main(void) {
  for (int request = 0; request < REQUESTS; ++request) {
    parse();
    render();
  }
  return 0;
}
