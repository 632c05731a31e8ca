// After a line on its input, loads the library that it is given, calls it and unloads it, 50 times.
#include <dlfcn.h>
#include <stdio.h>

#include "tests/acceptance/cases/case.h"

TRACED void use_library(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  void (*work)(void) = (void (*)(void))dlsym(library, "library_work");
  for (int i = 0; i < 2000; i++) work();
  dlclose(library);
  sink++;
}

int main(int argc, char** argv) {
  puts("ready");
  fflush(stdout);
  if (argc < 2 || getchar() == EOF) return 1;
  for (int i = 0; i < 50; i++) use_library(argv[1]);
  puts("done");
  fflush(stdout);
  while (getchar() != EOF) continue;
  return 0;
}
