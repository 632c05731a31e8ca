#include "exporters/wait_text.h"

#include "exporters/text_style.h"
#include "userspace/base/text.h"
#include "userspace/model/runtime_code.h"

namespace bg {

std::string PathText(const Catalog& catalog, std::span<const FunctionId> path, size_t most) {
  constexpr size_t kLongestName = 48;
  const size_t first = most / 3;
  std::vector<std::string> names;
  for (size_t at = 0; at < path.size(); ++at) {
    if (at == first && path.size() > most + 1) {
      names.emplace_back("…");
      at = path.size() - (most - first);
    }
    names.push_back(ShortenName(Printable(FrameName(catalog.function(path[at]))), kLongestName));
  }
  return Joined(names, " > ");
}

std::string ThreadText(const ThreadName& thread) {
  const std::string name = Printable(thread.name);
  return thread.pid != 0 ? fmt::format("{} [{}]", name, thread.tid) : name;
}

std::string DoingText(const Catalog& catalog, const PathTime& doing, size_t most) {
  const std::string path = PathText(catalog, OwnFrames(catalog, doing.path), most);
  const auto at = [&](std::string verb, const char* preposition) {
    return path.empty() ? verb : verb.append(preposition) + path;
  };
  switch (doing.state) {
    case ThreadState::kRunning:
      return at("was running", " ");
    case ThreadState::kBlocked:
      return at("was blocked", " in ");
    case ThreadState::kIdle:
      return at("was idle", ", waiting for work in ");
    case ThreadState::kRunnable:
    case ThreadState::kBehindTracer:
      break;
  }
  return at("was waiting for a CPU", " to run ");
}

std::string ChainText(const Catalog& catalog, std::span<const Waker> chain) {
  if (chain.empty()) return "";
  std::string text = "woken by " + ThreadText(chain.front().thread);
  if (chain.size() > 2) text += " and " + CountOf(chain.size() - 2, "more waiter");
  if (chain.size() > 1) text += ", which had waited for " + ThreadText(chain.back().thread);
  const Waker& last = chain.back();
  if (last.thread.pid == 0) return text + ", which is no target";
  if (last.meanwhile.time > Duration())
    return text + ", which " + DoingText(catalog, last.meanwhile);
  if (last.waking_path.empty()) return text;
  return text + ", in " + PathText(catalog, OwnFrames(catalog, last.waking_path));
}

std::string RunnableText(std::span<const Waker> chain) {
  return "waiting for a CPU" + (chain.empty() ? "" : ", behind " + ThreadText(chain[0].thread));
}

std::string BlockedText(const Catalog& catalog, const std::string& path,
                        std::span<const Waker> chain) {
  return "blocked in " + path + (chain.empty() ? "" : "; " + ChainText(catalog, chain));
}

}  // namespace bg
