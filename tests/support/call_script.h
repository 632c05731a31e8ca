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
// The first thread is 100. "sys_" starts the name of a system call, "vfs_" that of a kernel
// function, and "lib_" that of a function in a second module. Open calls end as unfinished.
void PlayScript(std::string_view script, Catalog& catalog, EventSink& sink);

// Plays a run of about `events` events of every kind, on tracks that come and go. Its functions
// are f0 to f11.
void PlayRandomStream(uint64_t seed, size_t events, Catalog& catalog, EventSink& sink);

}  // namespace bg
