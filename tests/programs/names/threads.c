// Three threads name themselves, and each then handles a request.
#define _GNU_SOURCE
#include <pthread.h>

#include "tests/acceptance/cases/case.h"

TRACED void request(void) { sink++; }

TRACED void* serve(void* name) {
  pthread_setname_np(pthread_self(), name);
  request();
  return NULL;
}

int main(void) {
  char* names[] = {"worker", "worker", "janitor"};
  for (int i = 0; i < 3; i++) {
    pthread_t thread = 0;
    pthread_create(&thread, NULL, serve, names[i]);
    pthread_join(thread, NULL);
  }
  return 0;
}
