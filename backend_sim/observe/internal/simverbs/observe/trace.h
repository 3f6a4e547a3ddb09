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
            record::FaultFired, record::Misused, record::PacketMarked, record::PauseFrameSent,
            record::PfcDeadlocked>;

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

// A program's addresses may differ from run to run. They are in packets, and it often uses them as
// the ids of its requests.
enum class TraceAddresses { kShown, kLeftOut };

class TraceWriter final : public RecordObserver {
 public:
  // `out` must outlive the core's last event.
  TraceWriter(const Core& core, std::ostream& out,
              TraceAddresses addresses = TraceAddresses::kShown)
      : core_(core), out_(out), addresses_(addresses) {}

  uint32_t interests() const override { return kTracedKinds; }
  void Observe(const Record& record) override;

 private:
  const Core& core_;
  std::ostream& out_;
  const TraceAddresses addresses_;
};

class TraceHasher final : public RecordObserver {
 public:
  explicit TraceHasher(TraceAddresses addresses = TraceAddresses::kShown)
      : address_mask_(addresses == TraceAddresses::kShown ? UINT64_MAX : 0) {}

  uint64_t hash() const { return hash_; }

  uint32_t interests() const override { return kTracedKinds; }
  void Observe(const Record& record) override;

 private:
  uint64_t address_mask_;
  uint64_t hash_ = 0;
};

}  // namespace simverbs::sim
