// Stops itself, then passes through the kinds of frame that are hard to unwind.
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>

volatile long sink;
static ucontext_t main_context, fiber_context;
static char fiber_stack[16384];

__attribute__((noipa)) void use(char* memory) { sink += *memory; }

// Needs a DWARF expression, as the frame is both realigned and of variable size.
__attribute__((noipa)) void realigned(int size) {
  _Alignas(64) char aligned[64] = {1};
  char* grown = alloca(size);
  *grown = 2;
  use(aligned);
  use(grown);
}

__attribute__((noipa)) void handler(int number) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);  // A lazy PLT stub, the loader and the vDSO.
  sink += number;
}

static int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

__attribute__((noipa)) void fiber(void) { raise(SIGUSR2); }

int main(void) {
  signal(SIGUSR1, handler);
  raise(SIGSTOP);
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof(int), compare);
  realigned(numbers[2] * 16);
  raise(SIGUSR1);
  raise(SIGSTOP);

  getcontext(&fiber_context);
  fiber_context.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof fiber_stack};
  makecontext(&fiber_context, fiber, 0);
  swapcontext(&main_context, &fiber_context);
}
