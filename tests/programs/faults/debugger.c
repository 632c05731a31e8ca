// debugger WAY PID OFFSET: the quickest of debuggers. Its very first look at the process is at the
// byte at OFFSET from the start of its first mapping, where it plants a breakpoint. It prints
// "planted", waits for a line of input and for the breakpoint, puts the byte back and detaches.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

enum { BREAKPOINT = 0xcc };

static void check(bool condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "wrong: %s\n", what);
  exit(1);
}

static unsigned long first_address(pid_t pid) {
  char text[64];
  snprintf(text, sizeof text, "/proc/%d/maps", pid);
  FILE* maps = fopen(text, "r");
  check(maps != NULL && fgets(text, sizeof text, maps) != NULL, "the process's mappings");
  fclose(maps);
  return strtoul(text, NULL, 16);
}

int main(int count, char** words) {
  check(count == 4, "the arguments");
  const char* way = words[1];
  const pid_t pid = (pid_t)strtol(words[2], NULL, 10);
  const unsigned long address = first_address(pid) + strtoul(words[3], NULL, 0);
  if (strcmp(way, "attach") == 0) {
    check(ptrace(PTRACE_ATTACH, pid, 0, 0) == 0, "attaching");
  } else {
    check(ptrace(PTRACE_SEIZE, pid, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, pid, 0, 0) == 0,
          "seizing");
  }
  int status = 0;
  if (strcmp(way, "poll") != 0) waitpid(pid, &status, 0);
  long word = 0;
  do {
    errno = 0;
    word = ptrace(PTRACE_PEEKTEXT, pid, address, 0);
  } while (errno == ESRCH);
  check((word & 0xff) != BREAKPOINT, "the byte that was found");
  ptrace(PTRACE_POKETEXT, pid, address, (word & ~0xffL) | BREAKPOINT);
  ptrace(PTRACE_CONT, pid, 0, 0);
  puts("planted");
  fflush(stdout);

  getchar();
  check(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP,
        "the stop");
  struct user_regs_struct registers;
  ptrace(PTRACE_GETREGS, pid, 0, &registers);
  check(--registers.rip == address, "the place of the stop");
  ptrace(PTRACE_SETREGS, pid, 0, &registers);
  ptrace(PTRACE_POKETEXT, pid, address, word);
  ptrace(PTRACE_DETACH, pid, 0, 0);
}
