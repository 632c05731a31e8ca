// SPDX-License-Identifier: MIT OR GPL-2.0
// One 24-byte ring record a hit: the least that any uprobe tracer does.
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 27);
} ring SEC(".maps");

SEC("uprobe")
int on_hit(void* context) {
  __u64* record = bpf_ringbuf_reserve(&ring, 3 * sizeof *record, 0);
  if (!record) return 0;
  record[0] = bpf_ktime_get_ns();
  record[1] = bpf_get_current_pid_tgid();
  record[2] = bpf_get_attach_cookie(context);
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return 0;
}
