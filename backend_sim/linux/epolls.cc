#include "simverbs/linux/epolls.h"

#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace simverbs::linux_model {
namespace {

constexpr Events kFlags = EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE | EPOLLWAKEUP;
constexpr Events kAllowedIfExclusive =
    EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | EPOLLET | EPOLLEXCLUSIVE | EPOLLWAKEUP;

}  // namespace

Result Epolls::Control(int operation, const Key& key, Event wanted, Events ready) {
  const bool is_exclusive = operation != EPOLL_CTL_DEL && (wanted.events & EPOLLEXCLUSIVE) != 0;
  if (is_exclusive && (operation == EPOLL_CTL_MOD || (wanted.events & ~kAllowedIfExclusive) != 0))
    return -EINVAL;
  auto found = entries_.find(key);
  if (operation == EPOLL_CTL_ADD) {
    if (found != entries_.end()) return -EEXIST;
    found = entries_.emplace(key, Entry{}).first;
  } else if (operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL) {
    return -EINVAL;
  } else if (found == entries_.end()) {
    return -ENOENT;
  }

  Entry& entry = found->second;
  if (operation == EPOLL_CTL_DEL) {
    SetQueued(key, entry, false);
    entries_.erase(found);
    return 0;
  }
  if ((entry.wanted.events & EPOLLEXCLUSIVE) != 0) return -EINVAL;
  entry.wanted = {wanted.events | EPOLLERR | EPOLLHUP, wanted.data};
  Update(key, entry, ready, kAllEvents);
  return 0;
}

void Epolls::Update(const Key& key, Entry& entry, Events ready, Events woken) {
  const Events interest = entry.wanted.events & ~kFlags;
  entry.ready = ready & interest;
  if (entry.ready == 0) {
    SetQueued(key, entry, false);
  } else if ((woken & interest) != 0) {
    SetQueued(key, entry, true);
  }
}

// The observer passes the change back to OnChange, for the epolls that hold this one. That ends
// even among epolls that hold each other, since an entry is queued only once.
void Epolls::SetQueued(const Key& key, Entry& entry, bool is_queued) {
  if (entry.place.has_value() == is_queued) return;
  std::list<Key>& queue = queues_[key.epoll];
  if (is_queued) {
    entry.place = queue.insert(queue.end(), key);
  } else {
    queue.erase(*entry.place);
    entry.place.reset();
    if (queue.empty()) queues_.erase(key.epoll);
  }
  observer_.OnChange(key.epoll, Poll(key.epoll), is_queued ? Events{EPOLLIN} : 0);
}

std::vector<Epolls::Event> Epolls::Take(FileId epoll, size_t most) {
  std::vector<Event> events;
  auto queue = queues_.find(epoll);
  if (queue != queues_.end()) most = std::min(most, queue->second.size());
  for (; queue != queues_.end() && events.size() < most; queue = queues_.find(epoll)) {
    const Key key = queue->second.front();
    Entry& entry = entries_.at(key);
    events.push_back({entry.ready, entry.wanted.data, key.target});
    if ((entry.wanted.events & EPOLLONESHOT) != 0) entry.wanted.events &= kFlags;
    if ((entry.wanted.events & (EPOLLONESHOT | EPOLLET)) != 0) {
      SetQueued(key, entry, false);
    } else {
      queue->second.splice(queue->second.end(), queue->second, queue->second.begin());
    }
  }
  return events;
}

Events Epolls::Poll(FileId epoll) const {
  return queues_.contains(epoll) ? EPOLLIN | EPOLLRDNORM : 0;
}

void Epolls::OnChange(FileId target, Events ready, Events woken) {
  for (auto each = entries_.lower_bound({target, 0, INT_MIN});
       each != entries_.end() && each->first.target == target; ++each)
    Update(each->first, each->second, ready, woken);
}

void Epolls::OnClose(FileId target) {
  OnChange(target, 0, 0);
  entries_.erase(entries_.lower_bound({target, 0, INT_MIN}),
                 entries_.upper_bound({target, UINT32_MAX, INT_MAX}));
}

void Epolls::Close(FileId epoll) {
  for (auto each = entries_.begin(); each != entries_.end();) {
    const bool is_own = each->first.epoll == epoll;
    if (is_own) SetQueued(each->first, each->second, false);
    each = is_own ? entries_.erase(each) : std::next(each);
  }
  OnClose(epoll);
}

}  // namespace simverbs::linux_model
