// Keeps its own books on requests and registered memory, and holds the core to them: each request
// completes once and in order, an error flushes them all, and DMA stays within live regions. Runs
// on the core's thread.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "simverbs/core/hooks.h"

namespace simverbs::sim {

class Auditor final : public RecordObserver {
 public:
  // The first breach of each kind; empty if there was none.
  const std::string& completion_breach() const { return completion_breach_; }
  const std::string& memory_breach() const { return memory_breach_; }

  uint32_t interests() const override {
    return kMaskOf<record::Posted, record::Retired, record::QpMoved, record::Registered,
                   record::Deregistered, record::MemoryTouched>;
  }
  void Observe(const Record& record) override;

 private:
  struct Queue {
    uint32_t qp = 0;
    bool receive = false;
    bool in_error = false;
    uint64_t posted = 0;
    uint64_t retired = 0;
    uint64_t posted_before_error = 0;
  };

  void On(const record::Posted& posted);
  void On(const record::Retired& retired);
  void On(const record::QpMoved& moved);
  void On(const record::Registered& registered) { regions_.push_back(registered); }
  void On(const record::Deregistered& deregistered);
  void On(const record::MemoryTouched& touched);
  void On(const auto& /*other*/) {}

  Queue& QueueOf(uint32_t qp, bool receive);
  void Breach(const Queue& queue, const char* what);

  std::vector<Queue> queues_;
  std::vector<record::Registered> regions_;
  std::string completion_breach_;
  std::string memory_breach_;
};

}  // namespace simverbs::sim
