#include "simverbs/observe/auditor.h"

#include <algorithm>
#include <variant>

#include "simverbs/text/format.h"

namespace simverbs::sim {

void Auditor::Observe(const Record& record) {
  std::visit([this](const auto& what) { On(what); }, record.what);
}

Auditor::Queue& Auditor::QueueOf(uint32_t qp, bool receive) {
  for (Queue& queue : queues_) {
    if (queue.qp == qp && queue.receive == receive) return queue;
  }
  return queues_.emplace_back(Queue{.qp = qp, .receive = receive});
}

void Auditor::Breach(const Queue& queue, const char* what) {
  if (completion_breach_.empty())
    completion_breach_ =
        Format("a %s on QP %u %s", queue.receive ? "receive" : "send", queue.qp, what);
}

// The queue pairs of a shared queue finish its receives in any order, so those are left out.
void Auditor::On(const record::Posted& posted) {
  if (posted.qp == 0) return;
  Queue& queue = QueueOf(posted.qp, posted.receive);
  if (queue.posted == 0) queue.retired = posted.sequence;
  queue.posted = posted.sequence + 1;
}

void Auditor::On(const record::Retired& retired) {
  if (retired.qp == 0) return;
  Queue& queue = QueueOf(retired.qp, retired.receive);
  if (retired.sequence < queue.retired) Breach(queue, "completed twice");
  if (retired.sequence > queue.retired || retired.sequence >= queue.posted)
    Breach(queue, "completed out of order");
  queue.retired = retired.sequence + 1;
}

void Auditor::On(const record::QpMoved& moved) {
  for (const bool receive : {false, true}) {
    Queue& queue = QueueOf(moved.qp, receive);
    // Some adapters never flush a receive that is posted after the error.
    if (queue.in_error && queue.retired < (receive ? queue.posted_before_error : queue.posted))
      Breach(queue, "never completed, though the QP was in error");
    queue.in_error = moved.state == QpState::kError;
    queue.posted_before_error = queue.posted;
  }
  if (moved.state == QpState::kReset)
    std::erase_if(queues_, [&](const Queue& queue) { return queue.qp == moved.qp; });
}

void Auditor::On(const record::Deregistered& deregistered) {
  std::erase_if(regions_,
                [&](const record::Registered& region) { return region.mr == deregistered.mr; });
}

void Auditor::On(const record::MemoryTouched& touched) {
  const auto covers = [&](const record::Registered& region) {
    return region.address <= touched.address &&
           touched.address + touched.length <= region.address + region.length;
  };
  if (memory_breach_.empty() && std::ranges::none_of(regions_, covers))
    memory_breach_ =
        "the device touched " + Count(touched.length, "byte") + " outside every live region";
}

}  // namespace simverbs::sim
