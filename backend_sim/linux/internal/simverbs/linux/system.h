// A model of the parts of Linux whose real behaviour depends on the wall clock: TCP, UDP, timerfds,
// and the epolls that watch them. It also has the queues of netlink sockets.
//
// It is passive, like the core: it has no threads, descriptors or clock of its own, and the same
// calls give the same results. No call waits. One thread uses it. After any call on a file, call
// RunUntil, which delivers what that call has sent within its own host.
#pragma once

#include <map>
#include <memory>

#include "simverbs/linux/clock.h"
#include "simverbs/linux/epolls.h"
#include "simverbs/linux/hosts.h"
#include "simverbs/linux/netlink_socket.h"
#include "simverbs/linux/socket.h"
#include "simverbs/linux/timer_file.h"

namespace simverbs::linux_model {

class System final : private FileObserver {
 public:
  // `paths` and `observer` must outlive it. The observer hears of epolls too.
  System(Hosts hosts, const Paths& paths, FileObserver& observer);
  ~System();

  // Each makes a file with an id that no open file has.
  void OpenTcp(FileId id, HostId host, bool is_ipv6);
  void OpenUdp(FileId id, HostId host, bool is_ipv6);
  void OpenTimer(FileId id, Duration reading_at_start);
  NetlinkSocket& OpenNetlink(FileId id);
  Result Accept(FileId listener, FileId id, Endpoint& peer);
  // For when the last descriptor of that file has gone.
  void Close(FileId id);

  // Each is null if that is no such file.
  Socket* socket(FileId id) const;
  TimerFile* timer(FileId id) const;
  NetlinkSocket* netlink(FileId id) const;
  const File* file(FileId id) const;
  Result Listen(FileId id, int backlog);
  // An id that is no open file's is an epoll's.
  Events Poll(FileId id) const;
  Epolls& epolls() { return epolls_; }

  Time now() const { return clock_.now(); }
  Time NextEventTime() const { return clock_.NextEventTime(); }
  void RunUntil(Time time) { clock_.RunUntil(time); }

  void OnPathsChanged();
  // The host forgets its connections, and tells no peer. It must have no path to another by then.
  void PowerOff(HostId host);
  // Whether a program there holds a connection whose peer has lost power, and of which the kernel
  // has nothing more to tell it.
  bool HasDeadPeer(HostId host) const;
  // Someone on `from` connects to each public listener of `host`, and hangs up without a word.
  void ConnectAndClose(HostId from, HostId host);
  // Whether a socket of that host listens on a port of its own choice, which other hosts can reach.
  bool HasPublicListener(HostId host) const;

 private:
  void OnChange(FileId file, Events ready, Events woken) override;
  void OnSignal(FileId file, SignalReason reason) override { observer_.OnSignal(file, reason); }
  void Add(FileId id, Socket& socket);

  FileObserver& observer_;
  const Hosts hosts_;
  Clock clock_;
  const std::unique_ptr<Network> network_;
  Epolls epolls_{*this};
  std::map<FileId, Socket*> sockets_;
  std::map<FileId, std::unique_ptr<TimerFile>> timers_;
  std::map<FileId, std::unique_ptr<NetlinkSocket>> netlink_sockets_;
};

}  // namespace simverbs::linux_model
