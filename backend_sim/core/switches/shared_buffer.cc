#include "switches/shared_buffer.h"

#include <algorithm>

namespace simverbs::sim {

bool SharedBuffer::Admit(Port& ingress, const Packet& packet, uint64_t queued_bytes) {
  if (UsesCredits(packet)) return true;
  const uint8_t priority = PriorityOf(packet.route);
  const uint32_t bytes = FrameBytes(packet);
  Port::Share& share = ingress.shares[priority];
  share.most_frame_bytes = std::max(share.most_frame_bytes, bytes);
  const bool fits = used_ + bytes <= bytes_;

  if ((ingress.lossless_priorities() & BitOf(priority)) == 0) {
    if (!fits || (queued_bytes != 0 && queued_bytes + bytes > DynamicThreshold())) return false;
  } else if (!fits || share.headroom_bytes != 0 || share.bytes + bytes > PauseThreshold()) {
    if (share.headroom_bytes + bytes > ingress.headroom_bytes()) {
      // A pause with nothing in the buffer would never be taken back.
      if (share.bytes != 0) ingress.SetPausing(priority, true);
      return false;
    }
    share.headroom_bytes += bytes;
    ingress.SetPausing(priority, true);
    return true;
  }
  share.bytes += bytes;
  used_ += bytes;
  return true;
}

void SharedBuffer::Release(Port& ingress, const Packet& packet) {
  if (UsesCredits(packet)) return ingress.ReturnCredits(packet);
  const uint8_t priority = PriorityOf(packet.route);
  Port::Share& share = ingress.shares[priority];
  const uint64_t from_headroom = std::min<uint64_t>(share.headroom_bytes, FrameBytes(packet));
  const uint64_t from_pool = FrameBytes(packet) - from_headroom;
  share.headroom_bytes -= from_headroom;
  share.bytes -= from_pool;
  used_ -= from_pool;

  if (!ingress.is_pausing(priority) || share.headroom_bytes != 0) return;
  if (share.bytes == 0 || share.bytes + uint64_t{2} * share.most_frame_bytes <= PauseThreshold())
    ingress.SetPausing(priority, false);
}

}  // namespace simverbs::sim
