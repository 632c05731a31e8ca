// Functions that keep a value in the red zone across an instruction that does nothing. Some kernels
// turn a probe there into a call, whose return address overwrites the value. For each line of its
// input it calls them all, and prints the sum.
#include <stdio.h>

#define KEEP_ACROSS(name, instruction)                         \
  long name(long value);                                       \
  __asm__(".text; .type " #name ", @function; " #name          \
          ": .cfi_startproc; mov %rdi, -8(%rsp); " instruction \
          "; mov -8(%rsp), %rax; ret; .cfi_endproc; .size " #name ", . - " #name)

KEEP_ACROSS(across_jump, ".byte 0xe9, 0, 0, 0, 0");
KEEP_ACROSS(across_nop, ".byte 0x0f, 0x1f, 0x44, 0, 0");
KEEP_ACROSS(across_lea, ".byte 0x48, 0x8d, 0x64, 0x24, 0");

static long (*volatile functions[])(long) = {across_jump, across_nop, across_lea};

int main(void) {
  for (char line[16]; fgets(line, sizeof line, stdin);) {
    long sum = 0;
    for (int i = 0; i < 3; ++i) sum += functions[i](i + 1);
    printf("%ld\n", sum);
    if (fflush(stdout) != 0) return 1;
  }
  return 0;
}
