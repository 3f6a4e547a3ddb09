// All that a device knows of the layers above it: the transport of each queue pair, and the
// connection manager.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "fabric/egress_port.h"

namespace simverbs::sim {

struct Qp;

// With Core::SkipRetryWaits, the sender of a lost packet tries again within this time. It is longer
// than the outages that a search counts as brief, so that one retry outlasts any of those.
inline constexpr Duration kHurriedRetryWait = std::chrono::milliseconds(25);

// The protocol that moves one queue pair's requests. The queue pair owns it.
class Transport : public PacketSource {
 public:
  // A packet of its own service, from its own peer.
  virtual void Receive(Packet& packet) = 0;
  // The queue pair has taken these attributes.
  virtual void OnModified(const QpAttributes& change) = 0;
  // The queue pair goes to ERR or RESET: no timer may stay set, and no reply wait.
  virtual void Stop() {}
  // Forgets the connection. It comes after Stop, with the queues empty.
  virtual void Reset() = 0;
  virtual void HurryRetry() {}

  virtual uint32_t send_psn() const = 0;
  virtual uint32_t receive_psn() const { return 0; }
  // Whether it has placed the first packet of a message, and not yet the last.
  virtual bool is_inside_message() const { return false; }
};

using TransportFactory = std::unique_ptr<Transport> (*)(Qp& qp);

// The connection manager, on one device.
class ManagementAgent {
 public:
  virtual ~ManagementAgent() = default;

  virtual void OnMad(const Packet& packet) = 0;
  // For a MAD of its own that was lost.
  virtual void HurryRetry(const Packet& packet) = 0;
  // A queue pair has gone to ERR or RESET, which on iWARP ends its connection.
  virtual void OnQpStopped(const Qp& qp) = 0;
};

}  // namespace simverbs::sim
