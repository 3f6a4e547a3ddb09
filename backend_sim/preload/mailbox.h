// A queue of events with a real descriptor, which is readable while the queue holds any. Use it
// under the runtime's lock; only AwaitMail is called outside.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <functional>

namespace simverbs::preload {

// Blocks as a read of the kernel's descriptor would: it honours O_NONBLOCK and SA_RESTART, and is
// a cancellation point. It takes nothing, so a cancelled thread loses no event. Returns an errno.
inline int AwaitMail(int fd) {
  char token = 0;
  return recv(fd, &token, 1, MSG_PEEK) < 0 ? errno : 0;
}

template <typename Event>
class Mailbox {
 public:
  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;

  // Datagram sockets, because closing them leaves a blocked reader asleep, as the kernel does.
  int Open() { return socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, fds_) == 0 ? 0 : errno; }
  void Close() {
    for (const int fd : fds_) close(fd);
    events_.clear();
  }

  int fd() const { return fds_[0]; }
  size_t size() const { return events_.size(); }

  // The socket holds one token. Each event replaces it, which wakes edge-triggered pollers.
  void Push(Event event) {
    send(fds_[1], "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (!events_.empty()) DropToken();
    events_.push_back(std::move(event));
  }

  // A token with no event behind it, as the child of a fork can leave, must not wake readers for
  // ever.
  void DropStrayToken() { DropToken(); }

  // There must be one.
  Event Pop() {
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
    recv(fds_[0], &token, 1, MSG_DONTWAIT);
  }

  int fds_[2] = {-1, -1};
  std::deque<Event> events_;
};

}  // namespace simverbs::preload
