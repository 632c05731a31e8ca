// SPDX-License-Identifier: MIT OR GPL-2.0
// Samples the targets' stacks: that of the running thread at each tick of a CPU's clock, and those
// of blocked threads whenever the tracer sweeps over all tasks. Nothing runs at a context switch,
// so the cost does not grow with how often a target blocks.
//
// Samples have a ring of their own. A tick can interrupt a probe that is writing its record, and
// a burst of calls must not cost samples.
#include "bpf/sampled_stack.h"

enum { PF_EXITING = 0x4, PF_IO_WORKER = 0x10, PF_KTHREAD = 0x200000 };
enum { TASK_RUNNING = 0, TASK_TRACED = 0x8 };
enum { SYS_CLONE = 56, SYS_CLONE3 = 435 };

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 20);  // Set by the tracer.
} samples SEC(".maps");

// The sweep's, and then one for each CPU: a tick does not interrupt another.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct bg_draft);
} drafts SEC(".maps");

// One more than the count of context switches at which a thread's stack was last sent.
struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, __u64);
} sent_at SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct bg_sampler_state);
} sampler_state SEC(".maps");

static __always_inline struct bg_sampler_state* own_state(void) {
  const __u32 zero = 0;
  return bpf_map_lookup_elem(&sampler_state, &zero);
}

// The kernel sets end_code as the last step of loading a program.
static __always_inline bool has_user_stack(struct task_struct* task) {
  return !(task->flags & (PF_EXITING | PF_IO_WORKER | PF_KTHREAD)) && task->mm &&
         task->mm->end_code;
}

// A thread on its way out of the call that made it has an empty stack.
static __always_inline bool is_new_thread(struct task_struct* task) {
  const struct pt_regs* registers = (void*)bpf_task_pt_regs(task);
  return task->pid != task->tgid && registers->ax == 0 &&
         (registers->orig_ax == SYS_CLONE || registers->orig_ax == SYS_CLONE3);
}

static __always_inline void start_sample(struct bg_sample* sample, struct task_struct* task,
                                         const struct bg_sample_head* head, long kernel_bytes) {
  sample->head = *head;
  sample->kernel_frame_count = kernel_bytes > 0 ? (__u64)kernel_bytes / 8 : 0;
  sample->hijacked_count = 0;
  sample->stack.size = sample->other_size = 0;
  bpf_probe_read_kernel(sample->name, sizeof sample->name, task->comm);
  bpf_probe_read_kernel(sample->program, sizeof sample->program, task->group_leader->comm);
}

static __always_inline bool send(void* record, __u64 size) {
  barrier_var(size);
  if (size <= sizeof(struct bg_draft) &&
      bpf_ringbuf_output(&samples, record, size, BPF_RB_NO_WAKEUP) == 0) {
    return true;
  }
  struct bg_sampler_state* own = own_state();
  if (own) __sync_fetch_and_add(&own->lost_samples, 1);
  return false;
}

static __always_inline bool send_sample(struct bg_sample* sample) {
  const volatile struct bg_sample* written = sample;
  return send(sample, sizeof *sample + written->stack.size + written->other_size);
}

// In place of target_thread, which writes to the task's storage: a tick may have interrupted
// another program that is doing so.
static __always_inline bool identify_target(struct task_struct* task, const struct bg_shared* state,
                                            struct bg_thread* thread) {
  thread->pid = visible_id(task->group_leader, state->pid_namespace);
  if (follows(state, thread->pid, bpf_map_lookup_elem(&processes, &thread->pid))) {
    thread->tid = visible_id(task, state->pid_namespace);
    if (thread->tid) return true;
  }
  // Tearing down a target is work done for it, although it has ceased to be one.
  if (!(task->flags & PF_EXITING)) return false;
  const struct bg_thread* former = bpf_task_storage_get(&threads, task, 0, 0);
  if (!former) return false;
  thread->pid = former->pid;
  thread->tid = former->tid;
  return thread->pid != 0;
}

SEC("perf_event")
int on_tick(void* context) {
  struct bg_shared* state = shared_state();
  struct task_struct* task = bpf_get_current_task_btf();
  if (!state || !state->running || task->pid == 0) return 0;
  const struct bg_sampler_state* own = own_state();
  if (!own || (own->between_windows && !(state->generation & 1))) return 0;
  struct bg_thread thread = {};
  const __u32 slot = bpf_get_smp_processor_id() + 1;
  struct bg_draft* draft = bpf_map_lookup_elem(&drafts, &slot);
  if (!draft || !identify_target(task, state, &thread)) return 0;

  struct bg_sample* sample = &draft->sample;
  const struct bg_sample_head head = {bpf_ktime_get_ns(), 0, thread.pid, thread.tid,
                                      BG_SAMPLE_ON_CPU};
  long kernel_bytes = 0;
  if (!own->between_windows) {
    kernel_bytes = bpf_get_stack(context, sample->kernel_frames, sizeof sample->kernel_frames, 0);
  }
  start_sample(sample, task, &head, kernel_bytes);
  if (has_user_stack(task) && !is_new_thread(task)) {
    copy_user_stacks(task, 0, &thread, draft);
  } else {
    sample->head.flags = BG_NO_USER_STACK;
  }
  send_sample(sample);
  return 0;
}

// Zero unless the task is blocked. Otherwise a number that changes each time it runs. A stop
// under ptrace does not count: that is how we hold a launched command.
static __always_inline __u64 current_block(struct task_struct* task) {
  const __u32 state = BPF_CORE_READ(task, __state);
  if (state == TASK_RUNNING || (state & TASK_TRACED)) return 0;
  if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu)) return 0;
  return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw) + 1;
}

SEC("iter.s/task")
int sweep(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  struct bg_shared* state = shared_state();
  if (!task || !state || !has_user_stack(task)) return 0;
  struct bg_thread* thread = target_thread(task, state);
  const __u64 block = thread ? current_block(task) : 0;
  if (!thread || !block) return 0;
  const __u32 slot = 0;
  struct bg_draft* draft = bpf_map_lookup_elem(&drafts, &slot);
  __u64* sent = bpf_task_storage_get(&sent_at, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  const struct bg_sampler_state* own = own_state();
  if (!draft || !sent || !own) return 0;

  struct bg_sample_head head = {bpf_ktime_get_ns(), own->sweep_span, thread->pid, thread->tid,
                                BG_SAMPLE_BLOCKED};
  if (*sent == block) {
    head.kind = BG_SAMPLE_STILL_BLOCKED;
    send(&head, sizeof head);
    return 0;
  }
  struct bg_sample* sample = &draft->sample;
  start_sample(sample, task, &head,
               bpf_get_task_stack(task, sample->kernel_frames, sizeof sample->kernel_frames, 0));
  copy_user_stacks(task, task, thread, draft);
  // If it has run meanwhile, the copy is of no one moment.
  if (current_block(task) == block && send_sample(sample)) *sent = block;
  return 0;
}
