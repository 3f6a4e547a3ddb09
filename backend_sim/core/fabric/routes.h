// What follows from addresses and routes alone.
#pragma once

#include <cstdint>

#include "simverbs/core/packet.h"

namespace simverbs::sim {

inline constexpr uint16_t kFirstMulticastLid = 0xc000;

// An IPv6 or InfiniBand multicast GID, or an IPv4 multicast address mapped into one.
bool IsMulticast(const Gid& gid);

// Subnets are /24 and /64.
bool SameSubnet(const Gid& a, const Gid& b);

// The headers and CRCs around the transport's.
uint8_t FramingBytes(const Route& route);
// The way back to the sender of `packet`.
Route ReverseRoute(const Packet& packet);

}  // namespace simverbs::sim
