/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Tracepoints fire for every task. This tells the targets from the others, quickly. */
#pragma once

#include "bpf/common.h"

enum { NON_TARGET_SLOTS = 4096 };

/* By tid. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, NON_TARGET_SLOTS);
  __type(key, __u32);
  __type(value, __u64);
} non_targets SEC(".maps");

/* This may make the thread's storage, so it is not for where the scheduler's locks are held. */
static __noinline struct bg_thread* current_target(void) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct bg_shared* state = shared_state();
  __u32 slot = (__u32)task->pid % NON_TARGET_SLOTS;
  __u64* non_target = bpf_map_lookup_elem(&non_targets, &slot);
  if (!state || !state->running || !non_target) return 0;
  const __u64 mark = task->start_time + state->epoch;
  if (*non_target == mark) return 0;
  struct bg_thread* thread = target_thread(task, state);
  if (thread || !state->running) return thread;
  __u32 pid = visible_id(task->group_leader, state->pid_namespace);
  if (!follows(state, pid, bpf_map_lookup_elem(&processes, &pid))) *non_target = mark;
  return 0;
}
