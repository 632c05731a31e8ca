#include "userspace/capture/link_closer.h"

namespace bg {
namespace {

constexpr size_t kMostClosers = 128;

}  // namespace

LinkCloser::~LinkCloser() {
  WaitUntilClosed();
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  has_work_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void LinkCloser::Close(std::unique_ptr<ProbeLink> link) {
  if (!link) return;
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(link));
  if (++unfinished_ > workers_.size() && workers_.size() < kMostClosers) {
    workers_.emplace_back([this] { Work(); });
  }
  has_work_.notify_one();
}

void LinkCloser::WaitUntilClosed() {
  std::unique_lock lock(mutex_);
  is_idle_.wait(lock, [this] { return unfinished_ == 0; });
}

void LinkCloser::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return is_ending_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    std::unique_ptr<ProbeLink> link = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    link.reset();
    lock.lock();
    if (--unfinished_ == 0) is_idle_.notify_all();
  }
}

}  // namespace bg
