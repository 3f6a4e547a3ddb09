// Keeps its own books on requests and registered memory, and holds the core to them: each request
// completes once and in order, an error flushes them all, and DMA stays within live regions.
// Runs on the core's thread.
#pragma once

#include <string>
#include <vector>

#include "backend_sim/core/hooks.h"

namespace simverbs::sim {

class Auditor final : public Observer {
 public:
  // The first breach of each kind; empty if there was none.
  const std::string& completion_breach() const { return completion_breach_; }
  const std::string& memory_breach() const { return memory_breach_; }

  uint32_t interests() const override {
    return MaskOf(Record::kPosted, Record::kRetired, Record::kQpState, Record::kRegistered,
                  Record::kDeregistered, Record::kDma);
  }
  void Observe(const Record& record) override;

 private:
  struct Queue {
    uint32_t qp = 0;
    bool receive = false;
    bool in_error = false;
    uint64_t posted = 0;
    uint64_t retired = 0;
  };

  struct Registration {
    uint64_t id = 0;
    std::span<const std::byte> memory{};
  };

  Queue& QueueOf(uint32_t qp, bool receive);
  void Breach(const Queue& queue, const char* what);
  void OnState(const Record& record);
  void OnDma(const Record& record);

  std::vector<Queue> queues_;
  std::vector<Registration> regions_;
  std::string completion_breach_;
  std::string memory_breach_;
};

}  // namespace simverbs::sim
