/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Reads arguments and results straight into a hit's record, which is the only scratch space. */
#pragma once

#include "bpf/common.h"
#include "bpf/value_records.h"

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  /* Enough for the sites in Go's runtime. Set to the number of sites, if values are wanted. */
  __uint(max_entries, 1 << 13);
  __type(key, __u32);
  __type(value, struct bg_fetch_list);
} fetch_lists SEC(".maps");

/* A record's size must be a constant, so there are a few. */
enum {
  SMALL_READINGS = 4 * sizeof(struct bg_reading),
  MEDIUM_READINGS = 512,
  LARGE_READINGS = BG_MAX_FETCHES * (sizeof(struct bg_reading) + BG_TEXT_ROOM),
};

/* The verifier allows no computed index into a program's context, but the task has the same. */
static __noinline bool read_source(__u64* word, const struct bg_source* source) {
  const __u64* registers = (void*)bpf_task_pt_regs(bpf_get_current_task_btf());
  if (source->where == BG_ON_STACK) {
    const __u64 pointer = ((const struct pt_regs*)registers)->sp;
    return bpf_probe_read_user(word, sizeof *word, (void*)(pointer + source->offset)) == 0;
  }
  const bool ok = bpf_probe_read_kernel(word, sizeof *word, registers + source->where) == 0;
  *word += source->offset;
  return ok;
}

static __noinline void read_text(struct bg_reading* reading, const struct bg_fetch* fetch) {
  char* text = (char*)(reading + 1);
  if (fetch->text == BG_TEXT_TERMINATED) {
    const long size = bpf_probe_read_user_str(text, BG_TEXT_ROOM, (void*)reading->word);
    if (size <= 0) return;
    reading->length = size - 1;
    reading->flags |= BG_HAS_TEXT;
    return;
  }
  __u64 string[2] = {reading->word, 0};
  if (fetch->text == BG_TEXT_COUNTED
          ? !read_source(&string[1], &fetch->length)
          : bpf_probe_read_user(string, sizeof string, (void*)reading->word) != 0) {
    reading->flags &= ~BG_HAS_WORD;
    return;
  }
  __u64 length = string[1];
  barrier_var(length);
  if (length > BG_TEXT_ROOM) length = BG_TEXT_ROOM;
  reading->word = string[0];
  reading->length = length;
  if (bpf_probe_read_user(text, length, (void*)string[0]) == 0) reading->flags |= BG_HAS_TEXT;
}

struct bg_fetching {
  const struct bg_fetch_list* list;
  char* readings;
  __u64 capacity;
};

static long fetch_one(__u64 index, void* context) {
  const struct bg_fetching* job = context;
  if (index >= BG_MAX_FETCHES) return 1;
  const struct bg_fetch* fetch = &job->list->fetches[index];
  __u64 at = fetch->at;
  barrier_var(at);
  if (at > job->capacity - sizeof(struct bg_reading)) return 1;
  struct bg_reading* reading = (void*)(job->readings + at);
  const bool has_word = read_source(&reading->word, &fetch->word);
  reading->word += fetch->addend;
  reading->length = 0;
  reading->flags = (has_word ? BG_HAS_WORD : 0) | (fetch->text ? BG_TEXT_FOLLOWS : 0) |
                   (index + 1 == job->list->count ? BG_LAST_READING : 0);
  if (!has_word || !fetch->text || job->capacity < MEDIUM_READINGS) return 0;
  at = *(volatile const __u16*)&fetch->at;
  barrier_var(at);
  if (at > job->capacity - sizeof(struct bg_reading) - BG_TEXT_ROOM) return 1;
  read_text((void*)(job->readings + at), fetch);
  return 0;
}

/* Fills the `capacity` bytes that follow `record`. */
static __noinline void fetch_values(struct bg_hit_record* record, const struct bg_fetch_list* list,
                                    __u64 capacity) {
  struct bg_fetching job = {list, (char*)(record + 1), capacity};
  bpf_loop(list->count, fetch_one, &job, 0);
}
