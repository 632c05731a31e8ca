/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What bpf/return_probes.h tells the tracer. */
#pragma once

#include "bpf/records.h"

/* After this many safe calls and no other, uretprobes replace the other exit probes. */
enum { BG_TRIAL_RETURNS = 1000 };

/* The one element of the map `return_verdicts`, which the tracer has mapped. */
struct bg_return_verdicts {
  __u32 taken;    /* Counted only as far as BG_TRIAL_RETURNS. */
  __u32 declined; /* Not zero once a call has been unsafe. All later ones are declined too. */
};
