// Event streams for tests: written out as words, or drawn from a seed.
#pragma once

#include <string_view>

#include "userspace/model/event.h"

namespace bg {

// Every scripted run starts here.
inline constexpr Timestamp kScriptStart = TimestampFromNs(1'000'000'000'000);

// Plays a whole run, from OnBegin to OnEnd. The words of `script` are:
//
//   f{  }         a call                   +5us        time passes
//   f;            a call with no callees   cost:1us    time passes, and it is probe cost
//   ^f{           a call under way         gap:7       events are lost
//   f*10{         it stands for ten calls  mute:f      the budget mutes f
//   f(1,"a",?){   it has arguments         sample:f/g  a stack is sampled
//   }=5           it has a result          progress    OnProgress
//   }!  }?        unwound; no return seen  crash       a notice of a crash
//   @7  @g7       thread or goroutine 7    end         the track ends
//
// A script whose first word is "sampled" is a run that samples its muted functions. There, samples
// that do not end in the kernel go on a second track of the thread. These words are for such runs:
//
//   unmute:f      f has its probes back    sample:f/g=3ms   it stands for 3 ms, and not for 10
//   %f{           a call in a slice        called:f/g*10    a call sample of g, drawn from ten
//   estimate:f=100,90,110   f's calls since its last estimate, and their interval if it has one
//
// The first thread is 100. "sys_" starts the name of a system call, "vfs_" that of a kernel
// function, "lib_" that of a function in a second module, and "plt_" that of a call of --libcalls.
// Open calls end as unfinished.
void PlayScript(std::string_view script, Catalog& catalog, EventSink& sink);

// Plays a run of about `events` events of every kind, on tracks that come and go. Its functions
// are f0 to f11. With `sampled`, the run samples its muted functions.
void PlayRandomStream(uint64_t seed, size_t events, Catalog& catalog, EventSink& sink,
                      bool sampled = false);

}  // namespace bg
