// The layouts of the connection manager's messages. Offsets count from the end of the MAD header.
#include <bit>

#include "simverbs/core/ip_header.h"
#include "simverbs/core/views.h"
#include "simverbs/observe/frames.h"

namespace simverbs::sim {
namespace {

constexpr size_t kMadHeaderBytes = 24;
constexpr uint32_t kCmTimeoutCode = 20;

void PutPrivateData(uint8_t* at, const CmMessage& message, size_t bytes) {
  std::copy_n(message.private_data.begin(), bytes, at);
}

// In the header that RDMA CM puts before the caller's private data, IPv4 is not mapped.
void PutIp(uint8_t* at, const SocketAddress& address) {
  const size_t skipped = address.is_ipv4() ? 12 : 0;
  std::copy(address.ip.begin() + skipped, address.ip.end(), at + skipped);
}

void PutIpHeader(uint8_t* at, const CmMessage& message) {
  at[1] = message.source.is_ipv4() ? 0x40 : 0x60;
  PutBigEndian(at + 2, message.source.port, 2);
  PutIp(at + 4, message.source);
  PutIp(at + 20, message.destination);
}

uint64_t ServiceIdOf(const CmMessage& message) {
  return uint64_t{message.port_space} << 16 | message.destination.port;
}

void PutReq(uint8_t* body, const Packet& packet, const CmMessage& message) {
  PutBigEndian(body + 8, ServiceIdOf(message), 8);
  PutBigEndian(body + 16, GuidOf(packet.source), 8);
  PutBigEndian(body + 32, message.qp_num << 8 | message.responder_reads, 4);
  body[39] = message.reads;
  body[43] = kCmTimeoutCode << 3 | 1;
  PutBigEndian(body + 44, message.psn << 8 | kCmTimeoutCode << 3 | message.retries, 4);
  PutBigEndian(body + 48, 0xffff, 2);
  body[50] =
      static_cast<uint8_t>((std::countr_zero(message.mtu_bytes) - 7) << 4 | message.rnr_retries);
  body[51] = 15 << 4;                       // Retries of this message.
  PutBigEndian(body + 52, 0xffff'ffff, 4);  // Permissive LIDs.
  std::copy_n(packet.route.source_gid.begin(), 16, body + 56);
  std::copy_n(packet.route.destination_gid.begin(), 16, body + 72);
  PutBigEndian(body + 88, packet.route.flow_label << 12, 4);
  body[92] = message.tos;
  body[93] = packet.route.hop_limit;
  body[95] = static_cast<uint8_t>(message.ack_timeout << 3);
  PutIpHeader(body + 140, message);
  PutPrivateData(body + 176, message, kMaxConnectData);
}

void PutSidrReq(uint8_t* body, const CmMessage& message) {
  PutBigEndian(body, uint64_t{message.sender_id} << 32 | uint32_t{kDefaultPkey} << 16, 8);
  PutBigEndian(body + 8, ServiceIdOf(message), 8);
  PutIpHeader(body + 16, message);
  PutPrivateData(body + 52, message, kMaxLookupData);
}

void PutSidrRep(uint8_t* body, const CmMessage& message) {
  PutBigEndian(body, uint64_t{message.receiver_id} << 32 | uint32_t{message.reject_reason} << 24,
               8);
  PutBigEndian(body + 8, message.qp_num, 3);
  PutBigEndian(body + 20, kUdpQkey, 4);
  PutPrivateData(body + 96, message, kMaxLookupAnswerData);
}

void PutRep(uint8_t* body, const Packet& packet, const CmMessage& message) {
  PutBigEndian(body + 12, message.qp_num, 3);
  PutBigEndian(body + 20, message.psn, 3);
  body[24] = message.responder_reads;
  body[25] = message.reads;
  body[27] = static_cast<uint8_t>(message.rnr_retries << 5);
  PutBigEndian(body + 28, GuidOf(packet.source), 8);
  PutPrivateData(body + 36, message, kMaxAcceptData);
}

}  // namespace

std::array<uint8_t, kMadBytes> EncodeMad(const Packet& packet) {
  const CmMessage message = packet.cm();
  std::array<uint8_t, kMadBytes> mad = {1, 0x07, 2, 0x03};  // Version, class CM, its version, Send.
  PutBigEndian(&mad[8], message.sender_id ^ message.receiver_id, 8);
  PutBigEndian(&mad[16], static_cast<uint16_t>(message.type), 2);
  uint8_t* body = &mad[kMadHeaderBytes];
  PutBigEndian(body, uint64_t{message.sender_id} << 32 | message.receiver_id, 8);
  if (message.type == CmType::kReq) PutReq(body, packet, message);
  if (message.type == CmType::kRep) PutRep(body, packet, message);
  if (message.type == CmType::kSidrReq) PutSidrReq(body, message);
  if (message.type == CmType::kSidrRep) PutSidrRep(body, message);
  if (message.type == CmType::kDreq) PutBigEndian(body + 8, message.qp_num, 3);
  if (message.type == CmType::kMra) body[9] = 24 << 3;  // The service timeout.
  if (message.type == CmType::kRej) {
    PutBigEndian(body + 10, message.reject_reason, 2);
    PutPrivateData(body + 84, message, kMaxRejectData);
  }
  return mad;
}

}  // namespace simverbs::sim
