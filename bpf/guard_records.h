/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What bpf/code_guard.h and userspace/capture/tracer/code_guard.h share. */
#pragma once

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

enum { BG_GUARDED_RANGES = 160, BG_CHUNK_BITS = 16, BG_FILTER_SIZE = 1 << 16 };

/* The one element of the map `guard_filter`, which the tracer has mapped. It lets nearly all calls,
 * of a JIT or of a process that is no target, pass without a look at who makes them. */
struct bg_guard_filter {
  __u64 passes_none;
  /* Set for each chunk of addresses, modulo the size, that any process has had guarded. */
  __u8 chunks[BG_FILTER_SIZE];
};

/* The values of the map `guarded`: the processes that may have breakpoints of ours. */
struct bg_guarded {
  __u32 owner;       /* Itself, or the ancestor whose breakpoints it has inherited. */
  __u32 is_debugged; /* The tracer has been told so, and need hear no more. */
  __u64 program;     /* The number of the inode of its program, if it is the owner. */
};

struct bg_guarded_range {
  __u64 start;
  __u64 end;
  __u64 is_withdrawn; /* Its probes are gone, but copies of them may yet be put there. */
};

/* The values of the map `guarded_code`, by the owner. */
struct bg_guarded_code {
  __u64 count;
  struct bg_guarded_range ranges[BG_GUARDED_RANGES];
};
