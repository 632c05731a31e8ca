// A target that does what each line of its input says, answers "ok", and aborts if a result of its
// own is wrong. At the end of its input it prints "correct".
#include <dlfcn.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define KEPT extern "C" __attribute__((noipa))

namespace {

std::atomic<bool> is_loaded;
std::vector<std::thread> load;
thread_local long guards_ended;

struct Guard {
  ~Guard() { ++guards_ended; }
};

void Check(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "wrong: %s\n", what);
  std::abort();
}

}  // namespace

KEPT long leaf(long value) { return value * 3 + 1; }

KEPT long inner(long value) {
  const Guard guard;
  if (value % 8 == 7) throw value;
  return leaf(value) + leaf(value + 1);
}

KEPT void step(long value) {
  const long before = guards_ended;
  try {
    Check(inner(value) == 6 * value + 5 && value % 8 != 7, "a result");
  } catch (long thrown) {
    Check(thrown == value && value % 8 == 7, "an exception");
  }
  Check(guards_ended == before + 1, "a destructor");
}

KEPT void work(long steps) {
  for (long i = 0; i < steps; ++i) step(i);
}

KEPT void rare() { step(0); }

namespace {

void Rest() {
  is_loaded = false;
  for (std::thread& thread : load) thread.join();
  load.clear();
}

void Load(long threads) {
  is_loaded = true;
  while (threads-- > 0) {
    load.emplace_back([] {
      for (; is_loaded; usleep(500)) work(100);
    });
  }
}

void RunThreadsAtOnce(long count) {
  pthread_barrier_t all_there;
  pthread_barrier_init(&all_there, nullptr, count);
  std::vector<std::thread> threads;
  while (count-- > 0) {
    threads.emplace_back([&] {
      rare();
      pthread_barrier_wait(&all_there);
      rare();
    });
  }
  for (std::thread& thread : threads) thread.join();
}

void Reap(pid_t child) {
  int status = -1;
  Check(waitpid(child, &status, 0) == child && status == 0, "a child");
}

void Fork(long count) {
  while (count-- > 0) {
    const pid_t child = fork();
    if (child == 0) {
      rare();
      _exit(0);
    }
    Reap(child);
  }
}

// The child has the given pid, and runs this program.
void Impersonate(pid_t pid) {
  clone_args arguments{};
  arguments.exit_signal = SIGCHLD;
  arguments.set_tid = reinterpret_cast<uintptr_t>(&pid);
  arguments.set_tid_size = 1;
  const long child = syscall(SYS_clone3, &arguments, sizeof arguments);
  if (child == 0) execl("/proc/self/exe", "worker", "linger", nullptr);
  Check(child == pid, "the pid");
}

void UsePlugin(const std::string& path, bool keeps) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  Check(library != nullptr, "dlopen");
  Check(reinterpret_cast<long (*)(long)>(dlsym(library, "plugin"))(100) == 5050, "the plugin");
  if (!keeps) dlclose(library);
}

void Answer(const char* text) { dprintf(STDOUT_FILENO, "%s\n", text); }

[[noreturn]] void Obey() {
  std::string line;
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1;) {
    if (byte != '\n') {
      line += byte;
      continue;
    }
    const std::string verb = line.substr(0, line.find(' '));
    const std::string rest = line.substr(line.find(' ') + 1);
    const long number = std::atol(rest.c_str());
    line.clear();
    if (verb == "work") work(number);
    if (verb == "rare") rare();
    if (verb == "load") Load(number);
    if (verb == "rest") Rest();
    if (verb == "threads") RunThreadsAtOnce(number);
    if (verb == "forks") Fork(number);
    if (verb == "impersonate") Impersonate(number);
    if (verb == "use" || verb == "keep") UsePlugin(rest, verb == "keep");
    if (verb == "exec") execl("/proc/self/exe", "worker", "answer", nullptr);
    if (verb == "become") execl(rest.c_str(), "worker", "answer", nullptr);
    if (verb == "leave") {
      std::thread(Obey).detach();
      Answer("ok");
      pthread_exit(nullptr);
    }
    Answer("ok");
  }
  Rest();
  Answer("correct");
  _exit(0);  // A library that was kept may no longer have its destructors.
}

}  // namespace

int main(int count, char** words) {
  const std::string mode = count > 1 ? words[1] : "";
  if (mode == "answer") Answer("ok");
  if (mode == "linger") {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;; usleep(1000)) rare();
  }
  Obey();
}
