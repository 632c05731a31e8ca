// PLUGINS tiny functions, as a large program has, and a table of them. They are called plugin0,
// plugin1 and so on, and are in assembly as a compiler would take a minute over them.
#pragma once

#define PLUGINS_QUOTE(text) #text
#define PLUGINS_TEXT(macro) PLUGINS_QUOTE(macro)

// clang-format off
__asm__(
    ".macro define_plugin\n"
    "  .text\n"
    "  .p2align 4\n"
    "  .type plugin\\@, @function\n"
    "plugin\\@:\n"
    "  .cfi_startproc\n"
    "  push %rbx\n"
    "  .cfi_def_cfa_offset 16\n"
    "  pop %rbx\n"
    "  .cfi_def_cfa_offset 8\n"
    "  ret\n"
    "  .cfi_endproc\n"
    "  .size plugin\\@, . - plugin\\@\n"
    "  .data\n"
    "  .quad plugin\\@\n"
    ".endm\n"
    ".data\n"
    ".p2align 3\n"
    "plugins:\n"
    ".rept " PLUGINS_TEXT(PLUGINS) "\n"
    "  define_plugin\n"
    ".endr\n"
    ".text\n");
// clang-format on

extern void (*plugins[])(void);
