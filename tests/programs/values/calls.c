// Passes values in each way that moves a probe. The tests know the values from main.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __clang__
#define KEPT __attribute__((noinline, retain, used))
#else
#define KEPT __attribute__((noipa))
#endif

volatile long sink;
volatile long one = 1;

struct pair {
  long first;
  double second;
};
struct big {
  long words[4];
};

// No instruction of it is emulated, so its entry is probed where it is called.
KEPT long eight(long a, long b, long c, long d, long e, long f, long g, int h) {
  return a + b + c + d + e + f + g + h;
}

KEPT void note(long value) { sink = value; }

// It starts with endbr64 and pushes, and is probed past the first.
KEPT long framed(long a, long b, long c, long d, long e, long f, const char* g) {
  note(a);
  note(b + c + d + e + f);
  return g[0] + a;
}

// It changes its argument before its first branch.
KEPT int clobbers(int value) {
  value = value * 7 + 3;
  if (value > 100) note(value);
  return -value;
}

KEPT int last(int value) { return value * 2 + (int)one; }
KEPT int middle(int value) { return last(value + 10); }
KEPT int first(int value) { return middle(value + 100); }
KEPT size_t measures(const char* text) { return strlen(text + 1); }
KEPT size_t forwards(const char* text) { return measures(text + 1); }

KEPT const char* echo(const char* text) {
  sink = (long)text;
  return text + (one - 1);
}

KEPT bool kinds(char letter, signed char tiny, unsigned short small, bool flag, void* pointer,
                void (*callback)(long)) {
  sink = letter + tiny + small + flag + (long)pointer + (long)callback;
  return sink != 0;
}

KEPT int mixed(double ratio, struct pair pair, struct big big, int after) {
  sink = ratio + pair.first + pair.second + big.words[3];
  return after + one;
}

KEPT struct big makes_big(long seed) { return (struct big){{seed, sink, sink, sink}}; }

// gcc makes a copy that has `value` as its first argument.
static __attribute__((noinline)) void specialised(int constant, int value) {
  for (int i = 0; i < constant; i++) sink += value;
}

// On a page of their own, which nothing touches.
static const struct {
  char before[1 << 17];
  char text[1 << 17];
} untouched = {{1}, "never touched"};

int main(void) {
  long (*volatile through_pointer)(long, long, long, long, long, long, const char*) = framed;
  char line[300] = "on the stack";
  sink = eight(1, 2, 3, 4, 5, 6, 70, -8);
  sink = through_pointer(1, 2, 3, 4, 5, 6, "seventh");
  sink = clobbers(5);
  sink = first(1);
  sink = forwards(line);
  sink = atoi("-42") + (getenv("NO_SUCH_VARIABLE") != NULL);
  sink = kinds('x', -3, 65535, true, NULL, note);
  sink = mixed(0.5, (struct pair){1, 2}, (struct big){{1, 2, 3, 4}}, 77);
  sink = makes_big(31).words[1];
  specialised(3, 40 + one);
  specialised(3, 40 + one);

  echo(line);
  echo(NULL);
  echo(untouched.text);
  echo(mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  strcpy(line, "\x1b[2J\"\n");
  echo(line);
  memset(line, 'a', 127);
  echo(line);
  memset(line, 'b', 299);
  echo(line);
  return 0;
}
