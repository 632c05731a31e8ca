// Two coroutines hand control to each other by symmetric transfer, which takes no stack.
#include <coroutine>
#include <cstdio>

#include "tests/acceptance/cases/case.h"

TRACED void leaf() { sink = sink + 1; }

struct Task {
  struct promise_type {
    struct Finish : std::suspend_always {
      static std::coroutine_handle<> await_suspend(
          std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().waiter;
      }
    };

    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    static std::suspend_always initial_suspend() { return {}; }
    static Finish final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}

    std::coroutine_handle<> waiter = std::noop_coroutine();
  };

  ~Task() { handle.destroy(); }
  static bool await_ready() { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> waiter) const {
    handle.promise().waiter = waiter;
    return handle;
  }
  void await_resume() {}

  std::coroutine_handle<promise_type> handle;
};

__attribute__((noinline)) Task child() {
  leaf();
  co_return;
}

__attribute__((noinline)) Task parent() {
  for (int i = 0; i < 2000; i++) co_await child();
}

int main() {
  const Task task = parent();
  task.handle.resume();
  std::printf("%ld\n", sink);
}
