// After a line on its input, keeps loading the library that it is given, calling and unloading it.
#include <dlfcn.h>
#include <stdio.h>

#include "tests/acceptance/cases/case.h"

#ifndef ROUNDS
#define ROUNDS 50
#define CALLS 2000
#endif

TRACED void use_library(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  void (*work)(void) = (void (*)(void))dlsym(library, "library_work");
  for (int i = 0; i < CALLS; i++) work();
  dlclose(library);
  sink++;
}

int main(int argc, char** argv) {
  puts("ready");
  fflush(stdout);
  if (argc < 2 || getchar() == EOF) return 1;
  for (int i = 0; i < ROUNDS; i++) use_library(argv[1]);
  puts("done");
  fflush(stdout);
  while (getchar() != EOF) continue;
  return 0;
}
