// The IP header of a packet, as UD receives and captures show it.
#pragma once

#include <algorithm>
#include <array>

#include "simverbs/core/packet.h"

namespace simverbs::sim {

inline void PutBigEndian(uint8_t* at, uint64_t value, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) at[i] = static_cast<uint8_t>(value >> (8 * (bytes - 1 - i)));
}

// Of an even number of bytes, and of `sum`.
inline uint16_t InternetChecksum(std::span<const uint8_t> bytes, uint32_t sum = 0) {
  for (size_t i = 0; i < bytes.size(); i += 2)
    sum += static_cast<uint32_t>(bytes[i] << 8 | bytes[i + 1]);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

inline constexpr uint8_t kProtocolUdp = 17;
inline constexpr uint8_t kProtocolInfiniBand = 0x1b;

// An IPv6 header, which has the layout of a GRH; or 20 zeros and then an IPv4 header.
inline std::array<uint8_t, 40> IpHeaderOf(const Packet& packet, uint32_t bytes_after,
                                          uint8_t protocol) {
  const Route& route = packet.route;
  std::array<uint8_t, 40> header{};
  if (protocol == kProtocolInfiniBand || !IsMappedIpv4(route.destination_gid)) {
    PutBigEndian(header.data(),
                 0x6000'0000U | uint32_t{route.traffic_class} << 20 | route.flow_label, 4);
    PutBigEndian(&header[4], bytes_after, 2);
    header[6] = protocol;
    header[7] = route.hop_limit;
    std::copy_n(route.source_gid.begin(), 16, &header[8]);
    std::copy_n(route.destination_gid.begin(), 16, &header[24]);
    return header;
  }
  uint8_t* ip = &header[20];
  ip[0] = 0x45;
  ip[1] = route.traffic_class;
  PutBigEndian(ip + 2, 20 + bytes_after, 2);
  ip[6] = 0x40;  // Don't fragment.
  ip[8] = route.hop_limit;
  ip[9] = protocol;
  std::copy_n(&route.source_gid[12], 4, ip + 12);
  std::copy_n(&route.destination_gid[12], 4, ip + 16);
  PutBigEndian(ip + 10, InternetChecksum({ip, 20}), 2);
  return header;
}

// The 40 bytes that a UD receive starts with.
inline std::array<uint8_t, 40> NetworkHeaderOf(const Packet& packet) {
  constexpr uint32_t kIcrcBytes = 4;
  constexpr uint32_t kUdpBytes = 8;
  const uint32_t transport_bytes = packet.wire_bytes() - packet.route.framing_bytes + kIcrcBytes;
  if (packet.route.gid_type != GidType::kRoceV2)
    return IpHeaderOf(packet, transport_bytes, kProtocolInfiniBand);
  return IpHeaderOf(packet, transport_bytes + kUdpBytes, kProtocolUdp);
}

}  // namespace simverbs::sim
