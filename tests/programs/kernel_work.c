// Each function does one kind of thing in the kernel. Usage: kernel_work FILE
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))

enum { PAGES = 16, PAGE_SIZE = 4096 };

static char buffer[PAGE_SIZE];
static int channel[2];
static sigjmp_buf recovery;

TRACED long read_file(const char* path) {
  const int file = open(path, O_RDONLY);
  long total = 0;
  for (long size; (size = read(file, buffer, sizeof buffer)) > 0;) total += size;
  close(file);
  return total;
}

TRACED int open_missing(void) { return open("/no/such/file", O_RDONLY) < 0; }

TRACED int nap(void) { return nanosleep(&(struct timespec){0, 30000000}, NULL) == 0; }

TRACED void touch_memory(volatile char* memory) {
  for (int page = 0; page < PAGES; page++) memory[page * PAGE_SIZE] = 1;
}

TRACED int compute(int value) { return value * 3 + 1; }

static void* ring_bell(void* unused) {
  prctl(PR_SET_NAME, "bell");
  usleep(100000);
  return write(channel[1], "x", 1) == 1 ? unused : channel;
}

TRACED int wait_for_bell(void) { return read(channel[0], buffer, 1) == 1; }

static void recover(int signal) { siglongjmp(recovery, signal); }

TRACED int stumble(volatile char* forbidden) {
  if (sigsetjmp(recovery, 1) == 0) *forbidden = 1;
  return 1;
}

static char* map(int protection) {
  return mmap(NULL, PAGES * PAGE_SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int count, char** arguments) {
  if (count != 2 || pipe(channel) != 0) return 2;
  long sum = read_file(arguments[1]) + open_missing() + nap();
  touch_memory(map(PROT_READ | PROT_WRITE));
  for (int value = 0; value < 100; value++) sum += compute(value);
  signal(SIGSEGV, recover);
  sum += stumble(map(PROT_NONE));
  pthread_t bell;
  pthread_create(&bell, NULL, ring_bell, NULL);
  sum += wait_for_bell();
  // Joining a thread that is still running would take one more system call.
  usleep(100000);
  pthread_join(bell, NULL);
  printf("%ld\n", sum);
  return 0;
}
