#include "simverbs/linux/system.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tcp.h"
#include "udp.h"

namespace simverbs::linux_model {

System::System(Hosts hosts, const Paths& paths, FileObserver& observer)
    : observer_(observer),
      hosts_(std::move(hosts)),
      network_(std::make_unique<Network>(clock_, hosts_, paths)) {}

System::~System() = default;

void System::OnChange(FileId file, Events ready, Events woken) {
  observer_.OnChange(file, ready, woken);
  epolls_.OnChange(file, ready, woken);
}

void System::Add(FileId id, Socket& socket) {
  sockets_[id] = &socket;
  socket.Observe(this, id);
  OnChange(id, socket.Poll(), 0);
}

void System::OpenTcp(FileId id, HostId host, bool is_ipv6) {
  Add(id, network_->Make<Tcp>(host, is_ipv6));
}

void System::OpenUdp(FileId id, HostId host, bool is_ipv6) {
  Add(id, network_->Make<Udp>(host, is_ipv6));
}

void System::OpenTimer(FileId id, Duration reading_at_start) {
  timers_[id] = std::make_unique<TimerFile>(clock_, reading_at_start);
  timers_[id]->Observe(this, id);
  OnChange(id, 0, 0);
}

NetlinkSocket& System::OpenNetlink(FileId id) {
  NetlinkSocket& socket = *(netlink_sockets_[id] = std::make_unique<NetlinkSocket>());
  socket.Observe(this, id);
  OnChange(id, socket.Poll(), 0);
  return socket;
}

Result System::Listen(FileId id, int backlog) {
  Socket* listener = socket(id);
  if (listener == nullptr) return -ENOTSOCK;
  return listener->is_tcp() ? static_cast<Tcp*>(listener)->Listen(backlog) : -EOPNOTSUPP;
}

Result System::Accept(FileId listener_id, FileId id, Endpoint& peer) {
  Socket* listener = socket(listener_id);
  if (listener == nullptr) return -ENOTSOCK;
  if (!listener->is_tcp()) return -EOPNOTSUPP;
  Result error = 0;
  Tcp* accepted = static_cast<Tcp*>(listener)->Accept(error);
  if (accepted == nullptr) return error;
  peer = accepted->last_peer();
  Add(id, *accepted);
  return 0;
}

void System::Close(FileId id) {
  epolls_.OnClose(id);
  timers_.erase(id);
  netlink_sockets_.erase(id);
  if (const auto closed = sockets_.extract(id)) {
    closed.mapped()->Observe(nullptr, 0);
    closed.mapped()->Close();
  }
}

Socket* System::socket(FileId id) const {
  const auto found = sockets_.find(id);
  return found != sockets_.end() ? found->second : nullptr;
}

TimerFile* System::timer(FileId id) const {
  const auto found = timers_.find(id);
  return found != timers_.end() ? found->second.get() : nullptr;
}

NetlinkSocket* System::netlink(FileId id) const {
  const auto found = netlink_sockets_.find(id);
  return found != netlink_sockets_.end() ? found->second.get() : nullptr;
}

const File* System::file(FileId id) const {
  if (const File* found = socket(id)) return found;
  if (const File* found = timer(id)) return found;
  return netlink(id);
}

Events System::Poll(FileId id) const {
  const File* found = file(id);
  return found != nullptr ? found->Poll() : epolls_.Poll(id);
}

void System::OnPathsChanged() { network_->OnPathsChanged(); }

bool System::HasDeadPeer(HostId host) const {
  return std::ranges::any_of(sockets_, [&](const auto& entry) {
    const Socket& socket = *entry.second;
    return socket.host() == host && socket.is_tcp() &&
           static_cast<const Tcp&>(socket).IsKeptForADeadPeer();
  });
}

void System::PowerOff(HostId host) { network_->PowerOff(host); }

void System::ConnectAndClose(HostId from, HostId host) {
  for (const Socket* listener : network_->PublicListenersOf(host)) {
    Endpoint peer = listener->local();
    if (IsWildcard(peer.ip)) peer.ip = hosts_.FirstAddressOf(host, IsIpv4(peer.ip));
    network_->Make<Tcp>(from, !IsIpv4(peer.ip)).ConnectAndClose(peer);
  }
}

bool System::HasPublicListener(HostId host) const {
  return !network_->PublicListenersOf(host).empty();
}

}  // namespace simverbs::linux_model
