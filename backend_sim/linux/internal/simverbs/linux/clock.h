// The model's time, and what is due to happen. Events are ordered by time and then by sequence.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>

#include "simverbs/time.h"

namespace simverbs::linux_model {

class Clock {
 public:
  // One that is made with no arguments names no event.
  using EventId = std::pair<Time, uint64_t>;

  Time now() const { return now_; }
  Time NextEventTime() const { return events_.empty() ? kNever : events_.begin()->first.first; }

  EventId Schedule(Time time, std::function<void()> action) {
    const EventId id{std::max(time, now_), ++sequence_};
    if (time != kNever) events_.emplace(id, std::move(action));
    return id;
  }
  // It does nothing for an event that has run.
  void Cancel(const EventId& id) { events_.erase(id); }

  void RunUntil(Time time) {
    while (!events_.empty() && NextEventTime() <= time) {
      const auto event = events_.extract(events_.begin());
      now_ = event.key().first;
      event.mapped()();
    }
    now_ = std::max(now_, time);
  }

 private:
  Time now_{};
  uint64_t sequence_ = 0;
  std::map<EventId, std::function<void()>> events_;
};

}  // namespace simverbs::linux_model
