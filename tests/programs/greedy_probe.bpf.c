// SPDX-License-Identifier: MIT OR GPL-2.0
// Does both things that a uprobe program must not. It is compiled, and never loaded.
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

enum { PERCPU_ARRAY = 6 };

struct {
  __uint(type, PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} scratch SEC(".maps");

static __noinline long copy_line(const void* from) {
  char line[64];
  return bpf_probe_read_user(line, sizeof line, from);
}

SEC("uprobe")
int on_probe(struct pt_regs* registers) {
  __u32 zero = 0;
  return copy_line(bpf_map_lookup_elem(&scratch, &zero));
}
