// Packets as the RoCE v2 frames that would carry them. Safe on any thread.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "simverbs/core/records.h"

namespace simverbs::sim {

// Replaces `frame` with Ethernet, IP, UDP, the transport headers, payload, pad and ICRC.
void EncodeFrame(const Packet& packet, std::vector<uint8_t>& frame);
// Replaces `frame` with an IEEE 802.1Qbb frame, from that device or else from a switch.
void EncodePauseFrame(const record::PauseFrameSent& pause, DeviceIndex device,
                      std::vector<uint8_t>& frame);

// The invariant CRC of an IPv4 or IPv6 packet that lacks only that. It goes on the wire low byte
// first.
uint32_t Icrc(std::span<const uint8_t> ip_packet);

// mad.cc: a CM message as the 256 bytes of a management datagram.
std::array<uint8_t, kMadBytes> EncodeMad(const Packet& packet);

}  // namespace simverbs::sim
