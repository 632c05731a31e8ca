// One of each kind of code that a symbol table can hold.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

volatile int sink;

__attribute__((cold, noinline)) void complain(int value) { fprintf(stderr, "%d\n", value); }

__attribute__((noipa)) int with_cold_part(int value) {
  if (value == 12345) {
    complain(value);
    complain(value + 1);
  }
  return value + rand();
}

__attribute__((noipa)) int __real_name(int value) { return value * 3; }
int good_name(int value) __attribute__((weak, alias("__real_name")));

__attribute__((noinline)) static int cloned(int value, int constant) {
  return sink = value * constant + sink;
}

static int chosen(void) { return 4; }
static void* resolve_picked(void) { return chosen; }
int picked(void) __attribute__((ifunc("resolve_picked")));

static int pointed_to(void) { return sink + 9; }
int (*pointer)(void) = pointed_to;

__attribute__((always_inline)) static inline void inner(void) {
  __asm__ volatile(".globl inlined_spot\ninlined_spot: nop");  // Line of inner.
}
__attribute__((always_inline)) static inline void middle(void) {
  inner();  // Line of middle.
}
__attribute__((noinline)) void outer(void) {
  middle();  // Line of outer.
}

__asm__(
    ".text\n"
    ".type sizeless, @function\n"
    "sizeless: .cfi_startproc\n"
    "  push %rbx\n .cfi_adjust_cfa_offset 8\n"
    "  pop %rbx\n .cfi_adjust_cfa_offset -8\n"
    "  ret\n .cfi_endproc\n"
    ".type table_in_text, @object\n"
    "table_in_text: .quad 1, 2\n");

int main(int argc, char** argv) {
  outer();
  puts(argv[0]);
  return with_cold_part(argc) + good_name(argc) + cloned(argc, 7) + picked() + pointer() +
         strlen(argv[0]);
}
