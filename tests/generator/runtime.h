/* What every generated program starts with.
 *
 * A call is logged as it begins, with its depth, by a few plain stores. Nothing is logged as it
 * ends, so the compiler is free to make tail calls and leaves. */
#pragma once

#include <pthread.h>
#include <search.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

enum { REMAPPED = 253, THROWN = 254, CAUGHT = 255, LOG_SIZE = 1 << 18, LOGS = 4 };

#define FUNCTION __attribute__((noinline))
#define LOCAL __thread __attribute__((tls_model("initial-exec")))
/* Hides a value from the optimiser, and keeps the call before it from being a tail call. */
#define KEEP(value) __asm__ volatile("" : "+r"(value))
#define LOG(what, depth) (*cursor++ = (unsigned)(depth) << 8 | (what))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

typedef unsigned long word;
typedef word (*function)(word depth, word x);

extern LOCAL unsigned* volatile cursor;
extern LOCAL sigjmp_buf* volatile catcher;
extern LOCAL volatile word signal_depth;
extern LOCAL volatile long fuel; /* How many more calls may go back up the call graph. */
extern volatile word* volatile nowhere;
extern size_t two;

#ifdef __cplusplus
#define THROW(depth) (LOG(THROWN, depth), throw 1)
#define TRY \
  {         \
    try {
#define CATCH(depth) \
  }                  \
  catch (int) {      \
    LOG(CAUGHT, depth);
#define END_TRY \
  }             \
  }
#else
#define THROW(depth) (LOG(THROWN, depth), siglongjmp(*catcher, 1))
#define TRY                            \
  {                                    \
    sigjmp_buf here, *outer = catcher; \
    if (!sigsetjmp(here, 1)) {         \
      catcher = &here;
#define CATCH(depth) \
  }                  \
  else {             \
    catcher = outer; \
    LOG(CAUGHT, depth);
#define END_TRY    \
  }                \
  catcher = outer; \
  }
#endif

#ifdef IS_PROGRAM
LOCAL unsigned* volatile cursor;
LOCAL sigjmp_buf* volatile catcher;
LOCAL volatile word signal_depth;
LOCAL volatile long fuel;
volatile word* volatile nowhere;
size_t two = 2;
static unsigned logs[LOGS][LOG_SIZE];
static unsigned* volatile ends[LOGS];

#define HANDLE(number, handler)                \
  {                                            \
    static struct sigaction action;            \
    action.sa_handler = handler;               \
    action.sa_flags = SA_ONSTACK | SA_RESTART; \
    sigaction(number, &action, 0);             \
  }
/* In main's frame, and so above the frames that a signal interrupts. */
#define OWN_SIGNAL_STACK()                \
  char room[1 << 18];                     \
  stack_t stack = {room, 0, sizeof room}; \
  sigaltstack(&stack, 0)

#define PRINT_LOGS()                                                                 \
  for (int i = 0; i < LOGS; ++i) {                                                   \
    for (unsigned* at = logs[i]; ends[i] && at != ends[i]; ++at) printf("%u ", *at); \
    puts("");                                                                        \
  }
#endif
