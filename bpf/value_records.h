/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* How the tracer asks for arguments and results, and how they come back. */
#pragma once

#include "bpf/records.h"

enum {
  BG_MAX_FETCHES = 40,
  BG_TEXT_ROOM = 136, /* For the longest text, a byte that shows it to be longer, and a zero. */
  BG_ON_STACK = 0xff,
};

enum bg_text_kind {
  BG_NO_TEXT,
  BG_TEXT_TERMINATED,
  BG_TEXT_COUNTED,   /* `length` is where its length is. */
  BG_TEXT_DESCRIBED, /* The word points to its address and its length. */
};

struct bg_source {
  __s32 offset; /* Added to the register; on the stack, to the stack pointer. */
  __u8 where;   /* The index of a word of pt_regs, or BG_ON_STACK. */
};

struct bg_fetch {
  struct bg_source word;
  struct bg_source length;
  __u16 at; /* Where its reading goes, after the hit record. */
  __u8 text;
  __s8 addend; /* Added to the word. */
};

/* The values of the map `fetch_lists`, by site. */
struct bg_fetch_list {
  __u32 count;
  __u32 size; /* Of all their readings. */
  struct bg_fetch fetches[BG_MAX_FETCHES];
};

enum bg_reading_flag {
  BG_HAS_WORD = 1,
  BG_HAS_TEXT = 2,
  BG_TEXT_FOLLOWS = 4, /* BG_TEXT_ROOM bytes, whether or not they could be filled. */
  BG_LAST_READING = 8,
};

struct bg_reading {
  __u64 word;   /* For a text, its address. */
  __u32 length; /* Of the text, or at least as much as there is room for. */
  __u32 flags;
};
