// A queue of events with a real descriptor, which is readable while the queue holds any. A process
// gets a copy of that descriptor to wait on, and takes events by a call. It reads as at its end
// once the mailbox, or the server, has gone.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <optional>
#include <utility>

#include "descriptor.h"

namespace simverbs::server {

template <typename Event>
class Mailbox {
 public:
  // False, with errno set, if there are no descriptors to be had.
  bool Open() {
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) return false;
    reader_ = Descriptor(fds[0]);
    writer_ = Descriptor(fds[1]);
    return true;
  }

  int fd() const { return reader_.get(); }
  size_t size() const { return events_.size(); }

  // The socket holds one token. Each event replaces it, which wakes edge-triggered pollers.
  void Push(Event event) {
    send(writer_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (!events_.empty()) DropToken();
    events_.push_back(std::move(event));
  }

  std::optional<Event> Pop() {
    if (events_.empty()) return std::nullopt;
    Event event = std::move(events_.front());
    events_.pop_front();
    if (events_.empty()) DropToken();
    return event;
  }

  // Takes out the events that `matches`, in order.
  template <typename Predicate>
  std::deque<Event> Extract(Predicate matches) {
    const auto kept = std::stable_partition(events_.begin(), events_.end(), std::not_fn(matches));
    std::deque<Event> taken(kept, events_.end());
    events_.erase(kept, events_.end());
    if (events_.empty() && !taken.empty()) DropToken();
    return taken;
  }

 private:
  void DropToken() {
    char token = 0;
    recv(reader_.get(), &token, 1, MSG_DONTWAIT);
  }

  Descriptor reader_;
  Descriptor writer_;
  std::deque<Event> events_;
};

}  // namespace simverbs::server
