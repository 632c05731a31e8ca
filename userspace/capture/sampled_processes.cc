#include "userspace/capture/sampled_processes.h"

#include <cerrno>
#include <csignal>

#include "userspace/base/file.h"
#include "userspace/base/log.h"

namespace bg {
namespace {

constexpr auto kResynchronizeInterval = std::chrono::milliseconds(500);

}  // namespace

bool TaskExists(Pid id) { return ::kill(id, 0) == 0 || errno != ESRCH; }

std::string_view SampledProcess::JitNameAt(Address address, Timestamp time) {
  if (!perf_map_) perf_map_ = std::make_unique<PerfMap>(pid_);
  if (time > perf_map_read_at_) {
    perf_map_read_at_ = Now();
    perf_map_->Update();
  }
  return perf_map_->NameAt(address);
}

bool SampledProcess::Resynchronize() {
  const Timestamp now = Now();
  if (now - synchronized_at_ < kResynchronizeInterval) return false;
  synchronized_at_ = now;
  return space_.Refresh().has_value();
}

SampledProcess& SampledProcesses::Reset(Pid pid, AddressSpace space) {
  return processes_.insert_or_assign(pid, SampledProcess(pid, std::move(space))).first->second;
}

Status SampledProcesses::Follow(Pid pid) {
  if (processes_.contains(pid)) return {};
  Status watched = feed_.Watch(pid);
  Reset(pid, AddressSpace(pid, binaries_)).Resynchronize();
  return watched;
}

Status SampledProcesses::FollowAll() {
  BG_TRY(feed_.WatchAll());
  follows_all_ = true;
  for (const Pid pid : NumberedEntries("/proc")) BG_TRY(Follow(pid));
  return {};
}

SampledProcess& SampledProcesses::Get(Pid pid) {
  if (const Status followed = Follow(pid); !followed) LogDetail(followed.error().message);
  return processes_.at(pid);
}

void SampledProcesses::AdvanceTo(Timestamp time) {
  while (const std::optional<MappingChange> change = feed_.TakeUpTo(time)) Apply(*change);
}

void SampledProcesses::Apply(const MappingChange& change) {
  using Kind = MappingChange::Kind;
  if (change.kind == Kind::kLost) {
    for (auto& [pid, process] : processes_) process.Resynchronize();
    return;
  }
  const auto found = processes_.find(change.kind == Kind::kFork ? change.parent : change.pid);
  if (found == processes_.end()) {
    if (change.kind == Kind::kFork) processes_.erase(change.pid);  // The id is in use again.
    if (change.kind == Kind::kExec && follows_all_) {
      Reset(change.pid, AddressSpace(change.pid, binaries_));
    }
    return;
  }
  SampledProcess& process = found->second;
  const Pid elder = process.elder_;
  if (change.kind == Kind::kFork) {
    Reset(change.pid, process.space_.ForkedAs(change.pid)).elder_ =
        TaskExists(change.parent) ? change.parent : elder;
  } else if (change.kind == Kind::kExec) {
    Reset(change.pid, AddressSpace(change.pid, binaries_)).elder_ = elder;
  } else {
    // A process in a container may be gone by now. Its files are then found through its elder's
    // root, and the cache hands them on.
    auto held = binaries_.Open(change.pid, change.mapping);
    if (!held && elder != 0) held = binaries_.Open(elder, change.mapping);
    process.space_.Map(change.mapping);
  }
}

void SampledProcesses::ForgetEnded() {
  for (auto entry = processes_.begin(); entry != processes_.end();) {
    const bool is_gone = !TaskExists(entry->first);
    const bool was_gone = std::exchange(entry->second.was_gone_, is_gone);
    entry = is_gone && was_gone ? processes_.erase(entry) : std::next(entry);
  }
}

}  // namespace bg
