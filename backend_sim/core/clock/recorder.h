// Hands records to the observers that want them.
#pragma once

#include <cstdint>
#include <vector>

#include "clock/clock.h"
#include "simverbs/core/hooks.h"

namespace simverbs::sim {

class Recorder {
 public:
  explicit Recorder(const Clock& clock) : clock_(clock) {}

  void Add(RecordObserver& observer) {
    observers_.push_back({&observer, observer.interests()});
    interests_ |= observer.interests();
  }

  template <typename Kind>
  bool Wants() const {
    return (interests_ & kMaskOf<Kind>) != 0;
  }

  // Takes the members of the record, which is built only if somebody wants it.
  template <typename Kind, typename... Members>
  void Emit(DeviceIndex device, const Members&... members) const {
    if (Wants<Kind>()) Deliver({clock_.now(), device, Kind{members...}}, kMaskOf<Kind>);
  }

 private:
  struct Entry {
    RecordObserver* observer;
    uint32_t interests;
  };

  void Deliver(const Record& record, uint32_t kind) const {
    for (const Entry& entry : observers_) {
      if ((entry.interests & kind) != 0) entry.observer->Observe(record);
    }
  }

  const Clock& clock_;
  std::vector<Entry> observers_;
  uint32_t interests_ = 0;
};

}  // namespace simverbs::sim
