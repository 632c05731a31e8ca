// Functions whose names need a scope or a tag to be told apart, and some that are inlined.
#include <coroutine>

#include "tests/acceptance/cases/case.h"

#define INLINED inline __attribute__((always_inline))

namespace app {

struct Task {
  struct promise_type {
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};

static INLINED void mix() { sink = sink * 31; }

namespace {
struct Cache {
  static INLINED void touch() { sink = sink + 7; }
};
}  // namespace

KEEP_CALL void reply() { sink = sink + 1; }

KEEP_CALL Task fetch() {
  co_await std::suspend_always{};
  reply();
  sink = sink + 1;
}

KEEP_CALL void handle() {
  const auto first = []() __attribute__((always_inline)) { sink = sink + 2; };
  const auto second = []() __attribute__((always_inline)) { sink = sink * 3; };
  mix();
  first();
  Cache::touch();
  second();
}

KEEP_CALL void handle_admin() { sink = sink + 4; }

template <typename Row>
KEEP_CALL void sort_rows() {
  sink = sink + sizeof(Row);
}

}  // namespace app

int main() {
  const volatile std::coroutine_handle<>* escaped = nullptr;
  const app::Task task = app::fetch();
  escaped = &task.handle;
  asm volatile("" : : "r"(escaped) : "memory");
  task.handle.resume();
  task.handle.destroy();
  app::handle_admin();
  app::handle();
  app::sort_rows<char>();
  app::sort_rows<long>();
  return 0;
}
