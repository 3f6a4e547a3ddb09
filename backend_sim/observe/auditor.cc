#include "backend_sim/observe/auditor.h"

#include <algorithm>
#include <functional>

#include "backend_sim/core/format.h"

namespace simverbs::sim {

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

void Auditor::OnState(const Record& record) {
  for (const bool receive : {false, true}) {
    Queue& queue = QueueOf(record.qp, receive);
    if (queue.in_error && queue.retired != queue.posted)
      Breach(queue, "never completed, though the QP was in error");
    queue.in_error = record.text == "ERR";
  }
  if (record.text == "RESET")
    std::erase_if(queues_, [&](const Queue& queue) { return queue.qp == record.qp; });
}

void Auditor::OnDma(const Record& record) {
  const std::less_equal<> before;
  const auto covers = [&](const Registration& region) {
    return before(region.memory.data(), record.memory.data()) &&
           before(record.memory.data() + record.memory.size(),
                  region.memory.data() + region.memory.size());
  };
  if (memory_breach_.empty() && std::none_of(regions_.begin(), regions_.end(), covers))
    memory_breach_ =
        "the device touched " + Count(record.memory.size(), "byte") + " outside every live region";
}

void Auditor::Observe(const Record& record) {
  if (record.kind == Record::kDma) return OnDma(record);
  if (record.kind == Record::kQpState) return OnState(record);
  if (record.kind == Record::kRegistered) return regions_.push_back({record.id, record.memory});
  if (record.kind == Record::kDeregistered) {
    std::erase_if(regions_, [&](const Registration& region) { return region.id == record.id; });
    return;
  }
  // The queue pairs of a shared queue finish its receives in any order.
  if (record.qp == 0) return;
  Queue& queue = QueueOf(record.qp, record.receive);
  if (record.kind == Record::kPosted) {
    if (queue.posted == 0) queue.retired = record.sequence;
    queue.posted = record.sequence + 1;
    return;
  }
  if (record.sequence < queue.retired) Breach(queue, "completed twice");
  if (record.sequence > queue.retired || record.sequence >= queue.posted)
    Breach(queue, "completed out of order");
  queue.retired = record.sequence + 1;
}

}  // namespace simverbs::sim
