// A port's transmit side. Every packet leaves through it: it keeps the time for which the wire is
// busy, and gives the host's queue pairs their turns, a packet at a time, round robin.
#pragma once

#include <cstdint>

#include "clock/clock.h"
#include "simverbs/core/packet.h"
#include "simverbs/core/random.h"

namespace simverbs::sim {

struct Host;
struct Qp;

class Arbiter {
 public:
  Arbiter(Host& host, Clock& clock, Random doorbell_random);
  Arbiter(const Arbiter&) = delete;
  Arbiter& operator=(const Arbiter&) = delete;

  // A doorbell: gives `qp` turns until it has nothing to send.
  void RequestTurn(Qp& qp);
  void Withdraw(Qp& qp);

  // Puts a packet from the fabric's pool on the wire, behind those already there.
  void Send(Packet& packet, Duration extra_delay = {});
  // When the last packet that was sent will have left.
  Time wire_free_at() const { return wire_free_at_; }
  // Whether a payload that was fetched now would only wait.
  bool IsWireBusy() const;

 private:
  void JoinLine(Qp& qp);
  void Serve();

  Host& host_;
  Clock& clock_;
  Random doorbell_random_;
  const uint64_t time_per_byte_;  // In nanoseconds, with kFractionBits below the point.
  Time wire_free_at_{};
  uint64_t fraction_ = 0;  // Of a nanosecond, by which the wire is busy beyond that.
  Qp* first_ = nullptr;
  Qp* last_ = nullptr;

  Timer next_turn_;
};

}  // namespace simverbs::sim
