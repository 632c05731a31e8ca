/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Where a thread is on its stacks, and the snapshots that tell which calls are under way. */
#pragma once

#include "bpf/stack.h"

/* Positions on a goroutine's stack count down from here. */
#define GOROUTINE_TOP (1ULL << 40)

/* Some runtimes fault all the time, and whole stacks would flood the ring. */
#define INNERMOST_FRAMES_SIZE (48 << 10)

/* What a snapshot is taken to cost the target, beyond its hit. */
#define SNAPSHOT_COST_NS 2500

struct bg_place {
  __u64 bias; /* An address less this is its position. */
  __u64 goroutine;
};

/* Go keeps the running goroutine in r14, and its first two words are its stack's bounds. */
static __always_inline bool find_goroutine(const struct pt_regs* registers,
                                           struct bg_place* place) {
  /* `place` has just the room for the two words. */
  if (bpf_probe_read_user(place, sizeof *place, (void*)registers->r14) == 0 &&
      registers->sp >= place->bias && registers->sp < place->goroutine) {
    place->bias = place->goroutine - GOROUTINE_TOP;
    place->goroutine = registers->r14;
    return true;
  }
  place->bias = place->goroutine = 0;
  return false;
}

/* Returns BG_SIGNAL_STACK or 0. */
static __always_inline __u8 find_native_stack(struct task_struct* task, __u64 pointer,
                                              struct bg_place* place) {
  if (!is_on_signal_stack(task, pointer)) return 0;
  place->bias = task->sas_ss_sp;
  return BG_SIGNAL_STACK;
}

static __always_inline bool write_snapshot_of_size(struct bg_thread* thread,
                                                   const struct bg_place* place, __u8 flags,
                                                   __u64 size, const __u64 capacity) {
  struct bg_snapshot_record* record =
      begin_record(thread, BG_RECORD_SNAPSHOT, sizeof *record + capacity);
  if (!record) return false;
  record->head.flags = flags;
  record->position_bias = place->bias;
  record->goroutine = place->goroutine;
  record->draw = thread->draw;
  copy_registers(&record->stack, (void*)bpf_task_pt_regs(bpf_get_current_task_btf()));
  record->stack.start = record->stack.registers[7] - BG_RED_ZONE;
  copy_stack(&record->stack, size, capacity);
  end_record(record);
  return true;
}

/* Of the current thread, as it left user space. */
static __noinline bool write_snapshot(struct bg_thread* thread, const struct bg_place* place,
                                      __u8 flags) {
  struct task_struct* task = bpf_get_current_task_btf();
  const __u64 pointer = ((struct pt_regs*)bpf_task_pt_regs(task))->sp;
  const __u64 top =
      place->goroutine ? place->bias + GOROUTINE_TOP : stack_top(task, thread, pointer);
  __u64 size = top - pointer + BG_RED_ZONE;
  const bool knows_callers = flags & BG_AT_FAULT && thread->has_snapshot && !thread->is_partial;
  if (knows_callers && size > INNERMOST_FRAMES_SIZE) size = INNERMOST_FRAMES_SIZE;
#define WRITE_SNAPSHOT(capacity) write_snapshot_of_size(thread, place, flags, size, capacity)
  return WITH_STACK_CAPACITY(size, WRITE_SNAPSHOT);
#undef WRITE_SNAPSHOT
}
