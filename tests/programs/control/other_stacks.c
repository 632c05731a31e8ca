// Calls that go on in another stack, as in libraries that grow stacks and in runtimes that move
// them. The argument says how:
//
//   segments  a recursion takes a new piece of stack every few calls
//   array     the new piece is an array in a caller's frame
//   moves     a fiber's stack is copied to a larger one, and the fiber goes on there
//   yields    what is called on another stack is a fiber, and is suspended
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/acceptance/cases/case.h"

enum { STACK_SIZE = 64 << 10 };

// Calls `function` on the stack that ends at `top`.
void call_on_stack(long argument, void (*function)(long), char* top);
// Stores the stack pointer in `from`, and goes on from where `to` was stored.
void switch_stack(char** from, char* to);
// The two at once, so that a switch to `from` returns from this.
void start_on_stack(long argument, void (*function)(long), char* top, char** from);

__asm__(
    ".macro begin name; .type \\name, @function; \\name: .cfi_startproc; .endm\n"
    ".macro end name; .cfi_endproc; .size \\name, . - \\name; .endm\n"
    ".macro save_all; .irp each, rbp, rbx, r12, r13, r14, r15\n"
    "  push %\\each; .cfi_adjust_cfa_offset 8; .endr; .endm\n"
    ".text\n"
    "begin call_on_stack\n"
    "  push %rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16\n"
    "  mov %rsp, %rbp; .cfi_def_cfa_register rbp\n"
    "  mov %rdx, %rsp; call *%rsi\n"
    "  mov %rbp, %rsp; pop %rbp; .cfi_def_cfa rsp, 8\n"
    "  ret\n"
    "end call_on_stack\n"
    "begin switch_stack\n"
    "  save_all; mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "  .irp each, r15, r14, r13, r12, rbx, rbp; pop %\\each; .cfi_adjust_cfa_offset -8; .endr\n"
    "  ret\n"
    "end switch_stack\n"
    "begin start_on_stack\n"
    "  save_all; mov %rsp, (%rcx); mov %rdx, %rsp; .cfi_undefined rip\n"
    "  call *%rsi; ud2\n"
    "end start_on_stack\n");

static char* new_stack(void) {
  char* bottom = malloc(STACK_SIZE);
  return bottom + STACK_SIZE;
}

TRACED void leaf(long value) { sink += value; }

TRACED void descend(long depth) {
  if (depth % 2 == 1) {
    char* top = new_stack();
    call_on_stack(depth - 1, descend, top);
    free(top - STACK_SIZE);
  } else if (depth > 0) {
    descend(depth - 1);
  }
  leaf(depth);
  sink++;
}

TRACED void lend(char* top) {
  call_on_stack(0, descend, top);
  leaf(1);
  sink++;
}

static char *scheduler, *fiber, *fiber_top;
static int is_done;

TRACED void deep(long depth) {
  if (depth % 100 == 50) switch_stack(&fiber, scheduler);
  if (depth > 0) deep(depth - 1);
  sink++;
}

TRACED void run_fiber(long depth) {
  deep(depth);
  leaf(1);
  is_done = 1;
  switch_stack(&fiber, scheduler);
  abort();
}

// The fiber keeps no pointer into its stack, so a copy will do.
TRACED void move_fiber(void) {
  char* top = new_stack();
  const size_t size = fiber_top - fiber;
  fiber = memcpy(top - size, fiber, size);  // NOLINT(clang-analyzer-security.insecureAPI.*)
  fiber_top = top;
}

int main(int argc, char** argv) {
  const char* how = argc > 1 ? argv[1] : "";
  if (strcmp(how, "segments") == 0) {
    for (int i = 0; i < 3; i++) descend(4);
  } else if (strcmp(how, "array") == 0) {
    _Alignas(16) char room[STACK_SIZE];
    for (int i = 0; i < 3; i++) lend(room + sizeof room);
  } else {
    for (int i = 0; i < 2; i++) {
      is_done = 0;
      fiber_top = new_stack();
      start_on_stack(300, run_fiber, fiber_top, &scheduler);
      while (!is_done) {
        if (strcmp(how, "moves") == 0) move_fiber();
        leaf(2);
        switch_stack(&scheduler, fiber);
      }
    }
  }
  printf("%ld\n", sink);
  return 0;
}
