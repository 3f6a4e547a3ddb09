#include "simverbs/observe/frames.h"

#include <zlib.h>

#include "simverbs/core/ip_header.h"
#include "simverbs/core/views.h"

namespace simverbs::sim {
namespace {

constexpr size_t kEthernetBytes = 14;
constexpr uint16_t kRoceV2Port = 4791;
constexpr uint64_t kMacBase = 0x0200'0000'0001;
constexpr uint64_t kSwitchMacBase = 0x0200'0100'0000;

void Append(std::vector<uint8_t>& frame, uint64_t value, size_t bytes) {
  frame.resize(frame.size() + bytes);
  PutBigEndian(frame.data() + frame.size() - bytes, value, bytes);
}

uint64_t DestinationMac(const Route& route) {
  if (!route.multicast) return kMacBase + route.destination;
  const Gid& group = route.destination_gid;
  const uint64_t low_bytes = uint64_t{group[13]} << 16 | uint64_t{group[14]} << 8 | group[15];
  if (IsMappedIpv4(group)) return 0x0100'5e00'0000 | (low_bytes & 0x7f'ffff);
  return 0x3333'0000'0000 | uint64_t{group[12]} << 24 | low_bytes;
}

void AppendTransportHeaders(const Packet& packet, uint32_t pad, std::vector<uint8_t>& frame) {
  Append(frame, packet.opcode(), 1);
  Append(frame, (packet.solicited ? 0x80 : 0) | pad << 4, 1);
  Append(frame, 0xffff, 2);                      // The default P_Key.
  Append(frame, packet.is_cnp() ? 0x40 : 0, 1);  // BECN.
  Append(frame, packet.destination_qp, 3);
  Append(frame, (packet.ack_request ? 1U << 31 : 0) | packet.psn, 4);
  if (packet.Is(kHasDeth)) Append(frame, uint64_t{packet.key} << 32 | packet.source_qp, 8);
  if (packet.Is(kHasXrcEth)) Append(frame, packet.xrc_srq & kQpNumberMask, 4);
  if (packet.Is(kHasReth | kHasAtomicEth)) {
    Append(frame, packet.address, 8);
    Append(frame, packet.key, 4);
  }
  if (packet.Is(kHasReth)) Append(frame, packet.dma_bytes, 4);
  if (packet.Is(kHasAeth)) Append(frame, uint32_t{packet.syndrome} << 24 | packet.msn, 4);
  if (packet.Is(kHasAtomicEth | kHasAtomicAckEth)) Append(frame, packet.swap_or_add, 8);
  if (packet.Is(kHasAtomicEth)) Append(frame, packet.compare, 8);
  if (packet.Is(kHasImmediate)) Append(frame, packet.immediate, 4);
  if (packet.Is(kHasIeth)) Append(frame, packet.key, 4);
}

}  // namespace

uint32_t Icrc(std::span<const uint8_t> ip_packet) {
  // It covers a stand-in for the local route header, and takes as all ones each field that may
  // change on the way.
  constexpr size_t kLrhBytes = 8;
  const bool ipv4 = ip_packet[0] >> 4 == 4;
  const size_t udp = ipv4 ? 20 : 40;
  const size_t header_bytes = udp + 8 + 12;
  std::array<uint8_t, kLrhBytes + 60> masked{};
  masked.fill(0xff);
  uint8_t* ip = &masked[kLrhBytes];
  std::copy_n(ip_packet.begin(), header_bytes, ip);
  if (ipv4) {
    ip[1] = ip[8] = ip[10] = ip[11] = 0xff;  // Type of service, TTL, checksum.
  } else {
    ip[0] |= 0x0f;
    ip[1] = ip[2] = ip[3] = ip[7] = 0xff;  // Traffic class, flow label, hop limit.
  }
  ip[udp + 6] = ip[udp + 7] = ip[udp + 8 + 4] = 0xff;  // UDP checksum, congestion bits.
  const uLong crc = crc32_z(0, masked.data(), kLrhBytes + header_bytes);
  return static_cast<uint32_t>(
      crc32_z(crc, ip_packet.data() + header_bytes, ip_packet.size() - header_bytes));
}

void EncodePauseFrame(const record::PauseFrameSent& pause, DeviceIndex device,
                      std::vector<uint8_t>& frame) {
  constexpr size_t kShortestFrame = 60;
  frame.clear();
  Append(frame, 0x0180'c200'0001, 6);
  Append(frame, device != kNoDevice ? kMacBase + device : kSwitchMacBase + pause.port.index, 6);
  Append(frame, 0x8808, 2);  // MAC control.
  Append(frame, 0x0101, 2);  // Priority-based flow control.
  Append(frame, pause.named, 2);
  for (int priority = 0; priority < 8; ++priority)
    Append(frame, ((pause.named & pause.paused) >> priority & 1) != 0 ? 0xffff : 0, 2);
  frame.resize(kShortestFrame);
}

void EncodeFrame(const Packet& packet, std::vector<uint8_t>& frame) {
  const bool ipv4 = IsMappedIpv4(packet.route.destination_gid);
  const uint32_t pad = -packet.payload_bytes & 3;
  const uint32_t udp_bytes = 8 + packet.header_bytes + packet.payload_bytes + pad + 4;
  frame.clear();
  Append(frame, DestinationMac(packet.route), 6);
  Append(frame, kMacBase + packet.source, 6);
  Append(frame, ipv4 ? 0x0800 : 0x86dd, 2);
  const auto ip = IpHeaderOf(packet, udp_bytes, kProtocolUdp);
  frame.insert(frame.end(), ip.begin() + (ipv4 ? 20 : 0), ip.end());
  Append(frame, packet.udp_source_port(), 2);
  Append(frame, kRoceV2Port, 2);
  Append(frame, udp_bytes, 2);
  Append(frame, 0, 2);
  AppendTransportHeaders(packet, pad, frame);
  if (packet.is_cm()) {
    const auto mad = EncodeMad(packet);
    frame.insert(frame.end(), mad.begin(), mad.end());
  } else {
    for (const std::byte byte : packet.payload()) frame.push_back(static_cast<uint8_t>(byte));
  }
  Append(frame, 0, pad);
  Append(frame, __builtin_bswap32(Icrc(std::span(frame).subspan(kEthernetBytes))), 4);
  if (ipv4) return;
  // RoCE leaves the UDP checksum 0, but over IPv6 analysers mark that as an error.
  const uint16_t sum =
      InternetChecksum(std::span(frame).subspan(kEthernetBytes + 8), udp_bytes + kProtocolUdp);
  PutBigEndian(&frame[kEthernetBytes + 40 + 6], sum != 0 ? sum : 0xffff, 2);
}

}  // namespace simverbs::sim
