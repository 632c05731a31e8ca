// Keeps a CPU busy for a while in the place that its argument names, or blocks a crowd of threads.
// With a second argument, it first waits for a line of input.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

volatile unsigned long sink;

KEPT void leaf(void) { ++sink; }

// In and out of a PLT stub and the vDSO.
KEPT void busy(void) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;) {
    struct timespec now;
    for (int i = 0; i < 1000; ++i) {
      clock_gettime(CLOCK_MONOTONIC, &now);
      leaf();
    }
  }
}

KEPT void handler(int number) {
  busy();
  sink += number;
}

KEPT void signalled(int flags) {
  sigaltstack(&(stack_t){.ss_sp = malloc(64 << 10), .ss_size = 64 << 10}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
  raise(SIGUSR1);
  ++sink;
}

KEPT void* thread_main(void* unused) {
  busy();
  return unused;
}

KEPT void* wait_for_ever(void* unused) {
  pause();
  return unused;
}

// Most pages of these frames are never touched.
KEPT void descend(int depth) {
  volatile char room[16 << 10];
  room[0] = 1;
  depth > 0 ? descend(depth - 1) : busy();
  sink += room[0];
}

// push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
KEPT void compile_and_run(void) {
  static const unsigned char kCode[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
  void* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kCode, sizeof kCode);
  mprotect(code, 4096, PROT_READ | PROT_EXEC);
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  fprintf(map, "%lx %zx JS:*compiled app.js:1\n", (unsigned long)code, sizeof kCode);
  fclose(map);
  ((void (*)(void (*)(void)))code)(busy);
  puts(path);
}

KEPT void in_plugin(void) {
  void* plugin = dlopen("./plugin.so", RTLD_NOW);
  ((void (*)(int))dlsym(plugin, "seventy"))(300);
  dlclose(plugin);
}

int main(int argc, char** argv) {
  if (argc > 2) getchar();
  const char* place = argv[1];
  pthread_t thread;
  if (!strcmp(place, "main")) busy();
  if (!strcmp(place, "signal")) signalled(0);
  if (!strcmp(place, "signal-stack")) signalled(SA_ONSTACK);
  if (!strcmp(place, "deep")) descend(10);
  if (!strcmp(place, "too-deep")) descend(20);
  if (!strcmp(place, "jit")) compile_and_run();
  if (!strcmp(place, "plugin")) in_plugin();
  if (!strcmp(place, "thread")) {
    pthread_create(&thread, NULL, thread_main, NULL);
    pthread_join(thread, NULL);
  }
  if (!strcmp(place, "crowd")) {
    for (int i = 0; i < 1000; ++i) pthread_create(&thread, NULL, wait_for_ever, NULL);
    pthread_join(thread, NULL);
  }
  return 0;
}
