// One host's view of RDMA: its devices, its connection manager and its clock. A backend and all
// that comes from it belong to one thread, and it outlives them all.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "simverbs/connection.h"

namespace simverbs {

// The chain from an IP address to an RDMA port. The first empty member is the missing link.
struct RouteInfo {
  std::optional<SocketAddress> source{};
  std::string interface {};
  std::string device{};
  uint8_t port = 0;
  std::optional<GidEntry> gid{};

  // Another interface on the subnet of `interface`, where Linux lets either answer ARP for both.
  std::string arp_rival{};
  // An RDMA device on a member of the bond under `interface` that is on standby, and that member.
  std::string standby_device{};
  std::string standby_interface{};
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual Time Now() = 0;

  // Collects events and CQ notifications, and hands each to its object. Returns once there was
  // one, at `deadline`, or on a signal. With a deadline in the past it does not block.
  virtual void Wait(Time deadline) = 0;
  // Makes the present Wait return, or else the next, so that its task is polled again. On real
  // devices this is the one call that any thread may make.
  virtual void EndWait() {}

  // ENODEV where there is none, EACCES where none may be opened.
  virtual absl::StatusOr<std::vector<Device*>> Devices() = 0;

  // At least one. ENOENT where there is no driver, ENODEV where it finds no GPU, and EOPNOTSUPP for
  // a kind that the backend cannot have.
  virtual absl::StatusOr<std::vector<Gpu*>> Gpus(GpuKind kind);

  // EADDRINUSE, or EADDRNOTAVAIL for an address of another host. The IPv6 wildcard takes IPv4 too.
  // Keep a listener until its requests are established: some iWARP adapters reset them otherwise.
  virtual absl::StatusOr<std::unique_ptr<Listener>> Listen(const SocketAddress& address,
                                                           int backlog) = 0;

  // Starts a connection, which goes on with kAddressResolved or kAddressError. ENETUNREACH where
  // there is no route.
  virtual absl::StatusOr<std::unique_ptr<Connection>> Resolve(
      const SocketAddress& peer, const std::optional<SocketAddress>& source, Duration timeout) = 0;

  // The same two in the UDP port space, which finds a peer's UD queue pair and makes no connection.
  // Only the active side gets an event: kEstablished with CmEvent::datagram, or kUnreachable.
  // `peer` may also be a multicast group's address, to be joined.
  virtual absl::StatusOr<std::unique_ptr<Listener>> ListenForDatagrams(const SocketAddress& address,
                                                                       int backlog);
  virtual absl::StatusOr<std::unique_ptr<Connection>> ResolveForDatagrams(
      const SocketAddress& peer, const std::optional<SocketAddress>& source, Duration timeout);

  // For explaining failures; neither sends anything.
  virtual RouteInfo LookUpRoute(const SocketAddress& peer,
                                const std::optional<SocketAddress>& source) = 0;
  // How many bytes may be registered; nothing if there is no limit.
  virtual std::optional<uint64_t> LockedMemoryLimit() = 0;
};

}  // namespace simverbs
