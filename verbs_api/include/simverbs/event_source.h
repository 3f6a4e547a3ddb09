// How objects hand out events. A backend collects events while it waits, queues each on the
// object that it concerns, and calls that object's waker. So one thread can serve thousands of
// connections and look only at those with news. Use on the backend's thread only.
#pragma once

#include <optional>
#include <utility>
#include <vector>

namespace simverbs {

class Waker {
 public:
  virtual ~Waker() = default;

  // Notes that there is something to look at. It must not call into the backend.
  virtual void Wake() = 0;
};

template <typename Event>
class EventSource {
 public:
  EventSource() = default;
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;
  virtual ~EventSource() = default;

  bool has_event() const { return !events_.empty(); }

  // Takes the oldest event. Never blocks; new ones come with Backend::Wait.
  std::optional<Event> PollEvent() {
    if (events_.empty()) return std::nullopt;
    std::optional<Event> event = std::move(events_.front());
    events_.erase(events_.begin());
    return event;
  }

  // `waker` is not owned, and must outlive this object or be replaced; null is none.
  void set_waker(Waker* waker) { waker_ = waker; }

  // For backends. Beyond kMaxUnread events the oldest is dropped.
  void Deliver(Event event) {
    if (events_.size() == kMaxUnread) events_.erase(events_.begin());
    events_.push_back(std::move(event));
    WakeOwner();
  }

  static constexpr size_t kMaxUnread = 1024;

 protected:
  void WakeOwner() {
    if (waker_ != nullptr) waker_->Wake();
  }

 private:
  std::vector<Event> events_;
  Waker* waker_ = nullptr;
};

}  // namespace simverbs
