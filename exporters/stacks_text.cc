#include "exporters/stacks_text.h"

#include <algorithm>
#include <map>
#include <set>

#include "exporters/escape.h"
#include "exporters/text_style.h"
#include "exporters/wait_text.h"
#include "userspace/base/text.h"

namespace bg {
namespace {

using Group = std::vector<const DumpedStack*>;

constexpr size_t kMostNamed = 8;
constexpr size_t kNameColumn = 48;
// A frame that comes this often in a row is told once.
constexpr size_t kFewestRepeats = 4;

bool IsGoroutine(const DumpedStack& stack) { return stack.track.kind == StackKind::kGoroutine; }

std::string NameOf(const DumpedStack& stack) {
  if (IsGoroutine(stack)) return std::to_string(stack.goroutine);
  return ThreadText({stack.track.pid, stack.track.tid, stack.track.thread_name});
}

class StacksWriter {
 public:
  StacksWriter(const ThreadDump& dump, Output& output)
      : dump_(dump), output_(output), style_(output) {
    for (const DumpedStack& stack : dump.stacks) {
      if (!IsGoroutine(stack)) threads_[stack.track.tid] = &stack;
      if (stack.waits_for_tid != 0) ++waiters_[stack.waits_for_tid];
      processes_.insert(stack.track.pid);
    }
    for (const std::vector<Pid>& cycle : dump.deadlocks)
      deadlocked_.insert(cycle.begin(), cycle.end());
  }

  void Write() {
    for (const std::vector<Pid>& cycle : dump_.deadlocks) {
      std::string text = "Deadlock: " + NameOf(*threads_.at(cycle[0])) + " waits for ";
      for (const Pid tid : std::span(cycle).subspan(1))
        text += NameOf(*threads_.at(tid)) + ", which waits for ";
      text += cycle.size() == 1 ? "itself." : NameOf(*threads_.at(cycle[0])) + ".";
      output_.Print("{}\n", style_.Alert(Wrapped(text)));
    }
    bool is_first = true;
    for (const Group& group : Groups()) {
      output_.Print("{}{}", std::exchange(is_first, false) ? "" : "\n",
                    style_.Bold(Wrapped(Heading(group))));
      WriteFrames(*group[0]);
    }
  }

 private:
  size_t WaitersFor(const DumpedStack& stack) const {
    const auto found = waiters_.find(stack.track.tid);
    return found != waiters_.end() ? found->second : 0;
  }

  // What a reader looks for comes first: deadlocks, the owners of locks, their waiters, and threads
  // at work. The large groups of a pool come last.
  std::vector<Group> Groups() const {
    using Frames = std::vector<std::pair<FunctionId, uint32_t>>;
    std::map<std::tuple<std::string, std::string, Frames, Pid>, Group> alike;
    for (const DumpedStack& stack : dump_.stacks) {
      Frames frames;
      for (const SampledFrame& frame : stack.frames)
        frames.emplace_back(frame.function, frame.line);
      alike[{stack.track.program, Doing(stack), std::move(frames),
             WaitersFor(stack) > 0 ? stack.track.tid : 0}]
          .push_back(&stack);
    }
    std::vector<Group> groups;
    groups.reserve(alike.size());
    for (auto& [key, group] : alike) groups.push_back(std::move(group));
    std::ranges::sort(groups, {}, [&](const Group& group) {
      const DumpedStack& first = *group[0];
      return std::tuple(!deadlocked_.contains(first.track.tid), WaitersFor(first) == 0,
                        first.awaited.empty(), IsGoroutine(first), first.state == "blocked",
                        group.size(), first.track.pid, first.track.tid, first.goroutine);
    });
    return groups;
  }

  std::string Doing(const DumpedStack& stack) const {
    std::string text = Printable(stack.state);
    if (!stack.system_call.empty()) text += " in " + stack.system_call;
    if (stack.awaited.empty()) return text;
    text += ", waiting for " + stack.awaited;
    if (stack.has_lost_owner) return text + ", whose owner has ended";
    if (stack.waits_for_tid == 0) return text;
    return text + (stack.is_join ? ": " : ", held by ") + NameOf(*threads_.at(stack.waits_for_tid));
  }

  std::string Heading(const Group& group) const {
    const DumpedStack& first = *group[0];
    std::vector<std::string> names;
    for (const DumpedStack* stack : std::span(group).first(std::min(group.size(), kMostNamed)))
      names.push_back(NameOf(*stack));
    if (group.size() > kMostNamed)
      names.back() += fmt::format(" and {} more", FormatCount(group.size() - kMostNamed));
    std::string place;
    const auto is_in_first = [&](const DumpedStack* each) {
      return each->track.pid == first.track.pid;
    };
    if (processes_.size() > 1) {
      place =
          " of " + Printable(first.track.program) +
          (std::ranges::all_of(group, is_in_first) ? fmt::format(" (process {})", first.track.pid)
                                                   : "");
    }
    if (group.size() > 1) {
      return fmt::format("{}{}, {}: {}",
                         CountOf(group.size(), IsGoroutine(first) ? "goroutine" : "thread"), place,
                         Doing(first), Joined(names));
    }
    const size_t waiters = WaitersFor(first);
    return fmt::format("{} {}{}, {}{}", IsGoroutine(first) ? "Goroutine" : "Thread", names[0],
                       place, Doing(first),
                       waiters > 0 && !deadlocked_.contains(first.track.tid)
                           ? fmt::format("; {} {} for it", CountOf(waiters, "thread"),
                                         waiters == 1 ? "waits" : "wait")
                           : "");
  }

  // Innermost first, as a debugger has them.
  void WriteFrames(const DumpedStack& stack) {
    if (stack.frames.empty()) {
      output_.Print("    {}\n", style_.Dim(stack.state == "running"
                                               ? "its stack is on one of the running threads"
                                               : "it did not keep still to be read"));
    }
    const Catalog& catalog = *dump_.catalog;
    for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend();) {
      const Function& function = catalog.function(frame->function);
      const std::string name = ShortenArguments(Printable(function.name), kLeastRoomForName);
      const std::string place =
          frame->line != 0
              ? fmt::format("{}:{}", Printable(BaseName(function.source_file)), frame->line)
              : Printable(catalog.module(function.module).name);
      const size_t gap =
          place.empty() ? 0 : 2 + kNameColumn - std::min(TextWidth(name), kNameColumn);
      output_.Print("    {}{:{}}{}\n", style_.Name(function, name), "", gap, style_.Dim(place));
      const auto next = std::find_if(frame, stack.frames.rend(),
                                     [&](const auto& each) { return each != *frame; });
      const size_t repeats = next - frame;
      if (repeats >= kFewestRepeats)
        output_.Print("    {}\n",
                      style_.Dim(fmt::format("the same {} more times", FormatCount(repeats - 1))));
      frame = repeats >= kFewestRepeats ? next : frame + 1;
    }
  }

  const ThreadDump& dump_;
  Output& output_;
  const TextStyle style_;
  std::map<Pid, const DumpedStack*> threads_;
  std::map<Pid, size_t> waiters_;
  std::set<Pid> processes_;
  std::set<Pid> deadlocked_;
};

std::string TextOrNull(const std::string& text) { return text.empty() ? "null" : JsonString(text); }
std::string NumberOrNull(int64_t number) { return number == 0 ? "null" : std::to_string(number); }

std::string StackJson(const Catalog& catalog, const DumpedStack& stack) {
  const auto name = [&](const SampledFrame& frame) {
    return JsonString(catalog.function(frame.function).name);
  };
  const auto place = [&](const SampledFrame& frame) {
    const Function& function = catalog.function(frame.function);
    return fmt::format(R"({{"module":{},"file":{},"line":{}}})",
                       TextOrNull(catalog.module(function.module).name),
                       TextOrNull(function.source_file), NumberOrNull(frame.line));
  };
  const std::string own =
      IsGoroutine(stack)
          ? fmt::format(R"("id":{})", stack.goroutine)
          : fmt::format(R"("tid":{},"name":{},"system_call":{},"waits_for":{},"waits_for_tid":{})",
                        stack.track.tid, JsonString(stack.track.thread_name),
                        TextOrNull(stack.system_call), TextOrNull(stack.awaited),
                        NumberOrNull(stack.waits_for_tid));
  return fmt::format(R"({{"pid":{},"program":{},{},"state":{},"path":{},"places":{}}})",
                     stack.track.pid, JsonString(stack.track.program), own, JsonString(stack.state),
                     JsonArray(stack.frames, name), JsonArray(stack.frames, place));
}

}  // namespace

void WriteStacks(const ThreadDump& dump, Output& output) { StacksWriter(dump, output).Write(); }

void WriteStacksJson(const ThreadDump& dump, Output& output) {
  for (const bool of_goroutines : {false, true}) {
    output.Write(of_goroutines ? "],\n\"goroutines\":[" : "{\"threads\":[");
    const char* separator = "\n";
    for (const DumpedStack& stack : dump.stacks) {
      if (IsGoroutine(stack) == of_goroutines)
        output.Print("{}{}", std::exchange(separator, ",\n"), StackJson(*dump.catalog, stack));
    }
  }
  output.Print("],\n\"deadlocks\":{}}}\n",
               JsonArray(dump.deadlocks, [](const std::vector<Pid>& cycle) {
                 return JsonArray(cycle, [](Pid tid) { return std::to_string(tid); });
               }));
}

}  // namespace bg
