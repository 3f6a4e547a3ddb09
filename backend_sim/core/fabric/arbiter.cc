#include "fabric/arbiter.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "state.h"
#include "transport/transports.h"

namespace simverbs::sim {
namespace {

constexpr int kFractionBits = 20;
// Ethernet's header, checksum, preamble and gap.
constexpr uint32_t kLinkOverheadBytes = 38;
// How far ahead of the wire a device fetches payloads.
constexpr Duration kLookAhead = std::chrono::microseconds(1);
// The least time from a doorbell to the fetch of the WQE, in which a buffer can still be spoilt.
constexpr Duration kDoorbellDelay(100);

// Rounded up, so that nothing is ever faster than the line.
uint64_t TimePerByte(uint64_t bits_per_second) {
  return ((uint64_t{8'000'000'000} << kFractionBits) - 1) / bits_per_second + 1;
}

}  // namespace

Arbiter::Arbiter(Host& host, Clock& clock, Random doorbell_random)
    : host_(host),
      clock_(clock),
      doorbell_random_(doorbell_random),
      time_per_byte_(TimePerByte(host.config.bits_per_second)) {
  next_turn_.Bind<&Arbiter::Serve>(this);
}

bool Arbiter::IsWireBusy() const { return wire_free_at_ > clock_.now() + kLookAhead; }

void Arbiter::JoinLine(Qp& qp) {
  qp.in_line = true;
  qp.next_in_line = nullptr;
  if (first_ == nullptr) {
    first_ = &qp;
  } else {
    last_->next_in_line = &qp;
  }
  last_ = &qp;
}

void Arbiter::RequestTurn(Qp& qp) {
  if (qp.in_line) return;
  JoinLine(qp);
  if (next_turn_.pending()) return;
  clock_.ScheduleTraffic(next_turn_,
                         clock_.now() + kDoorbellDelay + Duration(doorbell_random_.Jitter()));
}

void Arbiter::Withdraw(Qp& qp) {
  if (!qp.in_line) return;
  qp.in_line = false;

  Qp* previous = nullptr;
  for (Qp* at = first_; at != &qp; at = at->next_in_line) previous = at;
  if (previous == nullptr) {
    first_ = qp.next_in_line;
  } else {
    previous->next_in_line = qp.next_in_line;
  }
  if (last_ == &qp) last_ = previous;
}

[[gnu::flatten]] void Arbiter::Serve() {
  while (first_ != nullptr && !host_.dead()) {
    if (IsWireBusy()) return clock_.ScheduleTraffic(next_turn_, wire_free_at_);
    Qp& qp = *first_;
    first_ = qp.next_in_line;

    qp.in_line = false;
    if (TakeTurn(qp) && !qp.in_line) JoinLine(qp);
  }
}

void Arbiter::Send(Packet& packet, Duration extra_delay) {
  Fabric& fabric = host_.core.fabric;
  if (host_.dead()) return fabric.Release(packet);
  if (wire_free_at_ < clock_.now()) {
    wire_free_at_ = clock_.now();
    fraction_ = 0;
  }
  const uint64_t exact = (packet.wire_bytes() + kLinkOverheadBytes) * time_per_byte_ + fraction_;
  const Duration on_wire(exact >> kFractionBits);
  fraction_ = exact & ((1U << kFractionBits) - 1);
  wire_free_at_ += on_wire;
  fabric.Carry(host_, packet, wire_free_at_ + host_.config.latency + extra_delay, on_wire);
}

}  // namespace simverbs::sim
