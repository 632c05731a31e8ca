// Functions whose first bytes must not be probed. Each result would show the harm.
#include <stdio.h>

#include "tests/acceptance/cases/case.h"

#define ASSEMBLY(name, code)                                                                 \
  long name(void*);                                                                          \
  __asm__(".pushsection .text; .type " #name ", @function; " #name ": .cfi_startproc; " code \
          "; .cfi_endproc; .size " #name ", . - " #name "; .popsection")

ASSEMBLY(trap_flag, "pushf; pop %rax; and $0x100, %eax; ret");
ASSEMBLY(locked, "lock incq (%rdi); mov (%rdi), %rax; ret");
ASSEMBLY(untracked, "notrack jmp *%rdi");
// Its table reads as `push rbp; ret`.
ASSEMBLY(table_after, "mov 1f(%rip), %rax; ret; 1: .quad 0xc355c355c355c355");
ASSEMBLY(table_within, "jmp 2f; 1: .quad 0xc355c355c355c355; 2: mov 1b(%rip), %rax; ret");
ASSEMBLY(reads_itself, "1: push %rbx; movzbl 1b(%rip), %eax; pop %rbx; ret");
// A table that is typed as a function.
__asm__(
    ".pushsection .text; .type table, @function; table: .quad 0xc355c355c355c355;"
    ".size table, 8; .popsection");
ASSEMBLY(table_apart, "mov table(%rip), %rax; ret");

TRACED long ordinary(void) { return 7; }

int main(void) {
  static long counter;
  long (*volatile all[])(void*) = {trap_flag,    locked,       table_after,
                                   table_within, reads_itself, table_apart};
  for (int i = 0; i < 6; i++) printf("%lx\n", all[i](&counter));
  printf("%ld\n", untracked(ordinary));
  return 0;
}
