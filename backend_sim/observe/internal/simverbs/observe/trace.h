// The trace: one line of text for each event, and a hash that tells two runs apart. Both run on the
// core's thread.
#pragma once

#include <cstdint>
#include <ostream>

#include "simverbs/core/core.h"
#include "simverbs/sim/observer.h"

namespace simverbs::sim {

inline constexpr uint32_t kTracedKinds =
    kMaskOf<record::Posted, record::Retired, record::PacketSent, record::PacketLost,
            record::PacketArrived, record::QpMoved, record::AsyncEventRaised, record::CmEventRaised,
            record::FaultFired, record::Misused>;

// A record of one of those kinds, in words.
Event EventOf(const Record& record);

// Tells a user's observer.
class EventRelay final : public RecordObserver {
 public:
  explicit EventRelay(Observer& observer) : observer_(observer) {}

  uint32_t interests() const override { return kTracedKinds; }
  void Observe(const Record& record) override { observer_.OnEvent(EventOf(record)); }

 private:
  Observer& observer_;
};

class TraceWriter final : public RecordObserver {
 public:
  // `out` must outlive the core's last event.
  TraceWriter(const Core& core, std::ostream& out) : core_(core), out_(out) {}

  uint32_t interests() const override { return kTracedKinds; }
  void Observe(const Record& record) override;

 private:
  const Core& core_;
  std::ostream& out_;
};

class TraceHasher final : public RecordObserver {
 public:
  uint64_t hash() const { return hash_; }

  uint32_t interests() const override { return kTracedKinds; }
  void Observe(const Record& record) override;

 private:
  uint64_t hash_ = 0;
};

}  // namespace simverbs::sim
