// Builds with -DANSWER=one and -DANSWER=two differ only in the target of one jump.
#include <stdio.h>

__attribute__((noipa)) int one(void) { return 1; }
__attribute__((noipa)) int two(void) { return 2; }
__attribute__((noipa)) int answer(void) { return ANSWER(); }

int main(void) { return printf("%d\n", answer()) < 0; }
