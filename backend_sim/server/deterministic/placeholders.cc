#include "deterministic/placeholders.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <utility>

#include "simverbs/channel/socket.h"

namespace simverbs::server {

Placeholders::Placeholders(channel::FileTable& table)
    : table_(table), closes_(epoll_create1(EPOLL_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  sender_ = Descriptor(ends[0]);
  receiver_ = Descriptor(ends[1]);
}

bool Placeholders::Open() {
  const channel::FileId id = next_id();
  std::array<int, 2> ends{};
  if (id == channel::kMaxFiles ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return false;
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  struct stat file {};
  epoll_event hang_up{0, {.u64 = id}};
  if (fstat(theirs.get(), &file) != 0 ||
      epoll_ctl(closes_.get(), EPOLL_CTL_ADD, ours.get(), &hang_up) != 0 ||
      !channel::Send(sender_.get(), "", theirs.get(), false))
    return false;
  own_ends_[id] = std::move(ours);
  if (free_ids_.erase(id) == 0) table_.ids_used = ++ids_used_;
  table_.files[id].inode = file.st_ino;
  table_.last_with_inode[file.st_ino % table_.last_with_inode.size()] = static_cast<uint16_t>(id);
  return true;
}

std::vector<channel::FileId> Placeholders::TakeClosed() {
  std::vector<channel::FileId> closed;
  std::array<epoll_event, 64> events;
  for (int count = events.size(); count == events.size() && !own_ends_.empty();) {
    count = epoll_wait(closes_.get(), events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) {
      const channel::FileId id =
          closed.emplace_back(static_cast<channel::FileId>(events[i].data.u64));
      // A child that is not yet past its exec shares our descriptors, so a close would not do.
      epoll_ctl(closes_.get(), EPOLL_CTL_DEL, own_ends_.at(id).get(), nullptr);
      own_ends_.erase(id);
    }
  }
  std::ranges::sort(closed);
  return closed;
}

void Placeholders::Release(channel::FileId id) {
  table_.files[id] = {};
  free_ids_.insert(id);
}

}  // namespace simverbs::server
