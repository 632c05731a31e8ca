// Carries out one command a line, and answers each with "done".
//
//   work N          calls step N times        load FILE N   calls library_work in FILE N times
//   fork N          a child calls step        spawn FILE    runs FILE with "work 3"
//   nap MS          sleeps in nap             exec FILE     becomes FILE
//   id              prints its user id        abort         aborts
//   daemon          goes on as an orphan
//
// Its arguments, if it has any, are such lines too.
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/acceptance/cases/case.h"

TRACED __attribute__((constructor)) void set_up(void) { sink++; }
TRACED void step(void) { sink++; }
TRACED void nap(long milliseconds) { sink += usleep(milliseconds * 1000); }

TRACED void work(long count) {
  for (long i = 0; i < count; i++) step();
  sink++;
}

TRACED void load(const char* path, long count) {
  void (*function)(void) = dlsym(dlopen(path, RTLD_NOW), "library_work");
  for (long i = 0; i < count; i++) function();
  sink++;
}

TRACED void obey(const char* line) {
  char file[256];
  long number = 0;
  if (sscanf(line, "work %ld", &number) == 1) work(number);
  if (sscanf(line, "nap %ld", &number) == 1) nap(number);
  if (sscanf(line, "load %255s %ld", file, &number) == 2) load(file, number);
  if (sscanf(line, "exec %255s", file) == 1) execl(file, file, "work 3", NULL);
  if (sscanf(line, "spawn %255s", file) == 1) {
    pid_t child = 0;
    posix_spawn(&child, file, NULL, NULL, (char*[]){file, "work 3", NULL}, NULL);
  }
  if (sscanf(line, "fork %ld", &number) == 1 && fork() == 0) {
    work(number);
    _exit(0);
  }
  if (strncmp(line, "id", 2) == 0) printf("%d\n", getuid());
  if (strncmp(line, "daemon", 6) == 0 && daemon(1, 1) != 0) abort();
  if (strncmp(line, "abort", 5) == 0) abort();
  wait(NULL);
  puts("done");
  fflush(stdout);
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) obey(argv[i]);
  for (char line[512]; argc == 1 && fgets(line, sizeof line, stdin);) obey(line);
  return 0;
}
