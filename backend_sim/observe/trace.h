// The trace: one line of text for each event, and a hash that tells two runs apart. Both run on
// the core's thread.
#pragma once

#include <ostream>
#include <string>

#include "backend_sim/core/hooks.h"

namespace simverbs::sim {

inline constexpr uint32_t kTracedKinds = MaskOf(
    Record::kPosted, Record::kRetired, Record::kPacketSent, Record::kPacketLost,
    Record::kPacketArrived, Record::kQpState, Record::kEvent, Record::kFault, Record::kMisuse);

// The record in words, without its time and host.
std::string Describe(const Record& record);

class TraceWriter final : public Observer {
 public:
  // `out` must outlive the core's last event.
  explicit TraceWriter(std::ostream& out) : out_(out) {}

  uint32_t interests() const override { return kTracedKinds; }
  void Observe(const Record& record) override;

 private:
  std::ostream& out_;
};

class TraceHasher final : public Observer {
 public:
  uint64_t hash() const { return hash_; }

  uint32_t interests() const override { return kTracedKinds; }
  void Observe(const Record& record) override;

 private:
  uint64_t hash_ = 0;
};

}  // namespace simverbs::sim
