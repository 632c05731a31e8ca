// What every generated program with coroutines starts with.
//
// Each stretch for which a coroutine runs counts as a call of it: its start, each resumption, and
// its destruction. All that logs is inlined, so that it adds no calls of its own.
#pragma once

#include <pthread.h>

#include <coroutine>
#include <cstdio>
#include <utility>

#define FUNCTION __attribute__((noinline))
#define INLINED __attribute__((always_inline))
// Hides a value from the optimiser, and keeps the call before it from being a tail call.
#define KEEP(value) __asm__ volatile("" : "+r"(value))

using word = unsigned long;
using Handle = std::coroutine_handle<>;

enum Event : unsigned { kBegins, kEnds, kTransfers, kThrows };

inline unsigned events[1 << 18];
inline unsigned* volatile cursor = events;

INLINED inline void Log(Event event, unsigned who = 0) {
  *cursor = who << 2 | event;
  cursor = cursor + 1;
}

// The compiler must not know which coroutine it is, or it could inline that.
INLINED inline Handle Hidden(Handle handle) {
  void* address = handle.address();
  KEEP(address);
  return Handle::from_address(address);
}

// The coroutines that wait for their turn.
inline constexpr unsigned kQueueSize = 1 << 10;
inline Handle ready[kQueueSize];
inline unsigned ready_begin, ready_end;

INLINED inline void Enqueue(Handle handle) { ready[ready_end++ % kQueueSize] = handle; }
INLINED inline Handle Dequeue() { return Hidden(ready[ready_begin++ % kQueueSize]); }
INLINED inline bool IsAnyReady() { return ready_begin != ready_end; }

INLINED inline Handle TransferTo(Handle next) {
  Log(next ? kTransfers : kEnds);
  return next ? Hidden(next) : std::noop_coroutine();
}

struct Suspension {
  unsigned who;

  INLINED bool await_ready() const noexcept { return false; }
  INLINED void await_resume() const noexcept { Log(kBegins, who); }
};

// Goes back to whoever resumed it, and waits in the queue.
struct Yield : Suspension {
  INLINED void await_suspend(Handle self) const noexcept {
    Enqueue(self);
    Log(kEnds);
  }
};

// Hands over to the first in the queue.
struct Pass : Suspension {
  INLINED Handle await_suspend(Handle self) const noexcept {
    const Handle next = IsAnyReady() ? Dequeue() : Handle();
    Enqueue(self);
    return TransferTo(next);
  }
};

// Goes back to whoever resumed it, and stays out of the queue.
struct Pause : Suspension {
  INLINED void await_suspend(Handle /*self*/) const noexcept { Log(kEnds); }
};

template <unsigned who, bool is_eager = false>
struct Task {
  struct Start : Pause {
    INLINED bool await_ready() const noexcept { return is_eager; }
    INLINED void await_resume() const noexcept {
      if (!is_eager) Log(kBegins, who);
    }
  };

  struct promise_type {
    Handle waiter;

    struct Finish : Suspension {
      INLINED Handle await_suspend(std::coroutine_handle<promise_type> self) const noexcept {
        return TransferTo(self.promise().waiter);
      }
    };

    INLINED Task get_return_object() {
      Log(kBegins, who);
      return Task(std::coroutine_handle<promise_type>::from_promise(*this));
    }
    INLINED Start initial_suspend() const noexcept { return {{{who}}}; }
    INLINED Finish final_suspend() const noexcept { return {{who}}; }
    INLINED void return_void() const {}
    INLINED void unhandled_exception() const {}
  };

  // Hands over to the task, which hands back when it is done. An eager one is in the queue.
  struct Join : Suspension {
    std::coroutine_handle<promise_type> task;

    INLINED Handle await_suspend(Handle self) const noexcept {
      task.promise().waiter = self;
      return TransferTo(is_eager ? Handle() : task);
    }
  };

  INLINED explicit Task(std::coroutine_handle<promise_type> own) : handle(own) {}
  INLINED Task(Task&& other) noexcept : handle(std::exchange(other.handle, {})) {}
  INLINED ~Task() {
    if (!handle) return;
    Log(kBegins, who);
    Hidden(handle).destroy();
    Log(kEnds);
  }

  INLINED Join JoinedBy(unsigned waiter) const { return {{waiter}, handle}; }
  INLINED void Step() const {
    if (!handle.done()) Hidden(handle).resume();
  }

  std::coroutine_handle<promise_type> handle;
};

// Calls a function when its scope ends, or its coroutine is destroyed.
template <word (*function)(word)>
struct Guard {
  word x;

  INLINED ~Guard() {
    x = function(x);
    KEEP(x);
  }
};

INLINED inline void RunInThread(void* (*function)(void*)) {
  pthread_t thread;
  pthread_create(&thread, nullptr, function, nullptr);
  pthread_join(thread, nullptr);
}

INLINED inline void PrintLog() {
  for (const unsigned* at = events; at != cursor; ++at) std::printf("%u ", *at);
  std::puts("");
}
