// Does, at any point of its life and by raw system calls, what a pending uretprobe does not
// survive. Commands come as arguments or as lines, and each is answered with a line that a tracer
// must not change. "fork COMMAND" has a child do it.
#define _GNU_SOURCE
#include <execinfo.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
// So long that no probe on a branch can stand for the return.
#define ADD_FORTY(value) __asm__ volatile(".rept 40; add $1, %0; .endr" : "+r"(value))

enum { PAGE_SIZE = 4096, WARM_CALLS = 1500, SIGNAL_STACK_SIZE = 1 << 17, MOST_FRAMES = 64 };

static volatile long plain, has_begun, may_end, frames;
static long* guarded;

KEPT long peek(const volatile long* word) {
  long value = plain ? plain * 3 : *word;
  ADD_FORTY(value);
  return value;
}

KEPT long linger(void) {
  long value = 0;
  if (may_end) plain = 0;  // A place for the entry probe, outside the loop.
  do has_begun = 1;
  while (!may_end);
  ADD_FORTY(value);
  return value;
}

// Their callers are unknown to the planner.
static long (*volatile call_peek)(const volatile long*) = peek;
static long (*volatile call_linger)(void) = linger;

static void handle(int number, void (*handler)(int)) {
  const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
  sigaction(number, &action, NULL);
}

static void count_frames(int number) {
  void* addresses[MOST_FRAMES];
  frames = backtrace(addresses, MOST_FRAMES);
  if (number == SIGSEGV) mprotect(guarded, PAGE_SIZE, PROT_READ);
  may_end = 1;
}

static void peek_again(int number) {
  (void)number;
  call_peek(&plain);
  mprotect(guarded, PAGE_SIZE, PROT_READ);
}

static long peek_and_fault(void (*handler)(int)) {
  guarded = mmap(NULL, PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  handle(SIGSEGV, handler);
  return call_peek(guarded);
}

static long warm(void) {
  long sum = 0;
  for (int call = 0; call < WARM_CALLS; ++call) sum += call_peek(&plain);
  return sum;
}

// The signal stack lies above the call that the signal interrupts.
static long altstack(void) {
  char room[SIGNAL_STACK_SIZE];
  stack_t stack = {.ss_sp = room, .ss_size = sizeof room};
  syscall(SYS_sigaltstack, &stack, NULL);
  const long value = peek_and_fault(peek_again);
  stack.ss_flags = SS_DISABLE;
  syscall(SYS_sigaltstack, &stack, NULL);
  return value;
}

static long unwind(void) {
  peek_and_fault(count_frames);
  return frames;
}

static void* interrupt_main(void* unused) {
  while (!has_begun) sched_yield();
  handle(SIGUSR1, count_frames);
  syscall(SYS_tgkill, getpid(), getpid(), SIGUSR1);
  return unused;
}

static void* filter_all_threads(void* unused) {
  enum { URETPROBE_CALL = 335 };
  struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                               BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, URETPROBE_CALL, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof code / sizeof *code, code};
  while (!has_begun) sched_yield();
  syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  frames = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter);
  may_end = 1;
  return unused;
}

// The other thread acts only once the call has begun.
static long linger_beside(void* (*other)(void*)) {
  pthread_t thread;
  has_begun = may_end = 0;
  pthread_create(&thread, NULL, other, NULL);
  call_linger();
  pthread_join(thread, NULL);
  return frames;
}

static long interrupted(void) { return linger_beside(interrupt_main); }
static long filtered(void) { return linger_beside(filter_all_threads); }

// Any system call during `peek` raises SIGSYS.
static long dispatch(void) {
  static volatile char selector;
  const long error =
      syscall(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector);
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  const long value = call_peek(&plain);
  selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  return value + error;
}

static void obey(const char* line) {
  static const struct {
    const char* name;
    long (*action)(void);
  } commands[] = {{"warm", warm},         {"altstack", altstack},       {"unwind", unwind},
                  {"filtered", filtered}, {"interrupted", interrupted}, {"dispatch", dispatch}};
  const int forks = strncmp(line, "fork ", strlen("fork ")) == 0;
  if (forks && fork() != 0) {
    int status = 0;
    wait(&status);
    if (status != 0) dprintf(STDOUT_FILENO, "%s: wait status %d\n", line, status);
    return;
  }
  for (size_t index = 0; index < sizeof commands / sizeof *commands; ++index) {
    if (strstr(line, commands[index].name))
      dprintf(STDOUT_FILENO, "%s = %ld\n", commands[index].name, commands[index].action());
  }
  if (forks) _exit(0);
}

int main(int count, char** arguments) {
  char line[64];
  for (int index = 1; index < count; ++index) obey(arguments[index]);
  while (count == 1 && fgets(line, sizeof line, stdin)) obey(line);
  return 0;
}
