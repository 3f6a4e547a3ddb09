// The memory that a switch's ports share, or an adapter's for what it receives. It decides what is
// let in, and when a port pauses its peer.
//
// A packet counts against the port that it came in by. In a lossless priority, one that would take
// that port over its threshold goes into the port's headroom, and the peer is paused until the
// headroom is empty and the rest is two MTUs below the threshold. In a lossy one, a packet that
// would take its queue over the threshold is dropped. On InfiniBand, credits have made sure of the
// room.
#pragma once

#include <cstdint>
#include <optional>

#include "switches/port.h"

namespace simverbs::sim {

class SharedBuffer {
 public:
  SharedBuffer(uint64_t bytes, uint32_t beta, std::optional<uint64_t> pause_bytes)
      : bytes_(bytes), beta_(beta), pause_bytes_(pause_bytes) {}

  // `queued_bytes` are in the queue that the packet is for.
  bool Admit(Port& ingress, const Packet& packet, uint64_t queued_bytes);
  void Release(Port& ingress, const Packet& packet);

 private:
  uint64_t DynamicThreshold() const { return (bytes_ - used_) * beta_ / 8; }
  uint64_t PauseThreshold() const { return pause_bytes_.value_or(DynamicThreshold()); }

  const uint64_t bytes_;
  const uint32_t beta_;
  const std::optional<uint64_t> pause_bytes_;
  uint64_t used_ = 0;
};

}  // namespace simverbs::sim
