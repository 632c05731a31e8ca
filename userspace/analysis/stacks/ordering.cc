#include "userspace/analysis/stacks/ordering.h"

#include <algorithm>
#include <vector>

namespace bg {

size_t DeliverInOrder(std::span<RecordQueue* const> queues, Timestamp horizon, HitSink& sink) {
  struct Head {
    Timestamp time;
    RecordQueue* queue;
  };
  const auto is_later = [](const Head& a, const Head& b) { return a.time > b.time; };
  std::vector<Head> heap;
  for (RecordQueue* queue : queues) {
    if (const Timestamp time = queue->Peek(); time < horizon) heap.push_back({time, queue});
  }
  std::make_heap(heap.begin(), heap.end(), is_later);

  size_t delivered = 0;
  while (!heap.empty() && heap.front().time != RecordQueue::kBlocked) {
    std::pop_heap(heap.begin(), heap.end(), is_later);
    Head& head = heap.back();
    const Timestamp until = heap.size() > 1 ? heap.front().time : horizon - Duration(1);
    do {
      head.time = head.queue->Deliver(sink);
      ++delivered;
    } while (head.time <= until && head.time != RecordQueue::kBlocked);
    if (head.time < horizon) {
      std::push_heap(heap.begin(), heap.end(), is_later);
    } else {
      heap.pop_back();
    }
  }
  return delivered;
}

}  // namespace bg
