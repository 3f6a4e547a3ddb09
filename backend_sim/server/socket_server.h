// What both kinds of Server have: the Kernel, and the sockets over which processes call it. They
// differ in when virtual time passes.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "kernel.h"
#include "simverbs/server/server.h"

namespace simverbs::server {

// What one fabric has to itself on the machine.
struct Claims {
  std::string folder{};
  uint16_t loopback_net = 0;
  Descriptor net_lock{};
};

// Each is null, with errno set, if it cannot be made.
std::unique_ptr<Server> MakeWallClockServer(const Settings& settings, Claims claims);
std::unique_ptr<Server> MakeDeterministicServer(const Settings& settings, Claims claims);

class SocketServer : public Server {
 public:
  // `shown_folder` is what the processes are to call the fabric's folder.
  SocketServer(const Settings& settings, Claims claims, const std::string& shown_folder);
  ~SocketServer() override;

  const std::string& folder() const override { return claims_.folder; }
  void AddListener(int fd) override;
  channel::Snapshot Inspect(bool with_waits) override { return kernel_.Inspect(0, with_waits); }
  channel::Holdings Holdings() const override { return kernel_.Holdings(); }
  Course CourseSoFar() const override { return kernel_.course_log().course(); }
  void ForgiveLeaks() override { kernel_.ForgiveLeaks(0); }
  void SetAside(sim::NodeIndex host, bool is_set_aside) override {
    kernel_.SetAside(host, is_set_aside);
  }
  void EndFaults() override { kernel_.injector().EndFaults(); }
  std::vector<HostEvent> TakeHostEvents() override { return kernel_.TakeHostEvents(); }
  std::map<pid_t, sim::NodeIndex> HostsOfProcesses() const override;
  void Revive(sim::NodeIndex host) override;
  size_t guests() const override { return kernel_.guests(); }

 protected:
  // A descriptor of the subclass's own is kWatched, which makes Serve return, kTimer or kFrames.
  enum class Source : uint32_t { kTimer, kFrames, kWatched, kListener, kCalls, kDeath };

  bool is_ready() const { return kernel_.ok() && poller_.valid(); }
  int poller() const { return poller_.get(); }
  uint16_t loopback_net() const { return claims_.loopback_net; }
  void Add(int fd, Source source, std::optional<int> key = std::nullopt);
  // Waits as epoll_wait does, and deals with what is ready. False if nothing was.
  bool ServeSockets(int milliseconds);
  void FlushStreams();
  // Answers a call that did not come by its process's socket. `token` is that of the process's
  // Hello. It gives nothing if it has sent the reply by the socket, or has dropped the process.
  std::optional<std::string> AnswerInPlace(uint64_t token, std::string_view message);
  // That of a live process; or null.
  Client* ClientOf(pid_t real_pid) const;

  // Brings the fabric's time up to date: before a call is served, and before it is answered.
  virtual void CatchUp() = 0;
  virtual void BeforeReply() = 0;
  virtual void OnTimer() {}
  // The pid by which reports name a process.
  virtual int ShownPid(int pid) const { return pid; }

  const Claims claims_;
  Kernel kernel_;
  bool should_return_ = false;

 private:
  struct Connection {
    Descriptor socket;
    Descriptor death;  // A pidfd, where the kernel has them.
    Client* client = nullptr;
  };

  void Remove(const Descriptor& file);
  void OnReady(Source source, int fd);
  bool MayConnect(const ucred& peer) const;
  void Accept(int listener);
  void OnDeath(Connection& connection);
  void Answer(Connection& connection);
  void Send(Connection& connection, const Kernel::Reply& reply);
  void Drop(Connection& connection);

  const std::array<std::ostream*, 2> streams_;
  const Descriptor poller_;
  Descriptor spare_;
  std::vector<Descriptor> listeners_;
  std::map<int, Connection> connections_;
  std::vector<char> buffer_;
};

}  // namespace simverbs::server
