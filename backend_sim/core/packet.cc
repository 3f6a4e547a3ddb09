#include "backend_sim/core/packet.h"

#include <cstring>

#include "backend_sim/core/format.h"

namespace simverbs::sim {
namespace {

constexpr WireOpInfo MakeInfo(const char* name, int traits) {
  const auto bytes = [traits](int trait, int size) { return (traits & trait) != 0 ? size : 0; };
  return {name, static_cast<uint16_t>(traits),
          static_cast<uint16_t>(12 + bytes(kHasDeth, 8) + bytes(kHasReth, 16) +
                                bytes(kHasAtomicEth, 28) + bytes(kHasAeth, 4) +
                                bytes(kHasAtomicAckEth, 8) + bytes(kHasImmediate | kHasIeth, 4))};
}

constexpr std::array<WireOpInfo, 0x66> MakeWireOps() {
  constexpr int kOnly = kFirst | kLast;
  std::array<WireOpInfo, 0x66> ops = {
      MakeInfo("SEND_FIRST", kIsSend | kFirst),
      MakeInfo("SEND_MIDDLE", kIsSend),
      MakeInfo("SEND_LAST", kIsSend | kLast),
      MakeInfo("SEND_LAST_IMM", kIsSend | kLast | kHasImmediate),
      MakeInfo("SEND_ONLY", kIsSend | kOnly),
      MakeInfo("SEND_ONLY_IMM", kIsSend | kOnly | kHasImmediate),
      MakeInfo("WRITE_FIRST", kIsWrite | kFirst | kHasReth),
      MakeInfo("WRITE_MIDDLE", kIsWrite),
      MakeInfo("WRITE_LAST", kIsWrite | kLast),
      MakeInfo("WRITE_LAST_IMM", kIsWrite | kLast | kHasImmediate),
      MakeInfo("WRITE_ONLY", kIsWrite | kOnly | kHasReth),
      MakeInfo("WRITE_ONLY_IMM", kIsWrite | kOnly | kHasReth | kHasImmediate),
      MakeInfo("READ_REQUEST", kOnly | kHasReth),
      MakeInfo("READ_RESPONSE_FIRST", kIsResponse | kFirst | kHasAeth),
      MakeInfo("READ_RESPONSE_MIDDLE", kIsResponse),
      MakeInfo("READ_RESPONSE_LAST", kIsResponse | kLast | kHasAeth),
      MakeInfo("READ_RESPONSE_ONLY", kIsResponse | kOnly | kHasAeth),
      MakeInfo("ACK", kIsResponse | kOnly | kHasAeth),
      MakeInfo("ATOMIC_ACK", kIsResponse | kOnly | kHasAeth | kHasAtomicAckEth),
      MakeInfo("COMPARE_SWAP", kOnly | kHasAtomicEth),
      MakeInfo("FETCH_ADD", kOnly | kHasAtomicEth),
      WireOpInfo{},
      MakeInfo("SEND_LAST_INV", kIsSend | kLast | kHasIeth),
      MakeInfo("SEND_ONLY_INV", kIsSend | kOnly | kHasIeth),
  };
  ops[0x64] = MakeInfo("UD_SEND", kOnly | kHasDeth);
  ops[0x65] = MakeInfo("UD_SEND_IMM", kOnly | kHasDeth | kHasImmediate);
  return ops;
}

}  // namespace

constexpr std::array<WireOpInfo, 0x66> kWireOps = MakeWireOps();

CmMessage Packet::cm() const {
  CmMessage message;
  std::memcpy(&message, buffer.data(), sizeof message);
  return message;
}

std::string ShortName(const Packet& packet) {
  if (packet.is_cm()) {
    constexpr const char* kNames[] = {"CM REQ", "CM MRA",  "CM REJ", "CM REP",
                                      "CM RTU", "CM DREQ", "CM DREP"};
    return kNames[static_cast<int>(packet.cm().type) - static_cast<int>(CmType::kReq)];
  }
  if (packet.op != WireOp::kAck || packet.syndrome == kSyndromeAck) return InfoOf(packet.op).name;
  if (packet.syndrome < kNakSequence) return "RNR NAK";
  constexpr const char* kNaks[] = {"NAK sequence", "NAK invalid-request", "NAK remote-access",
                                   "NAK remote-operation"};
  return kNaks[packet.syndrome - kNakSequence];
}

std::string Describe(const Packet& packet) {
  std::string text = ShortName(packet);
  if (packet.is_cm()) {
    const CmMessage message = packet.cm();
    if (message.type == CmType::kReq) text += " to " + ToString(message.destination);
    if (message.type == CmType::kRej) text += Format(" reason %u", message.reject_reason);
    return text;
  }
  text += Format(" to qp %u psn %u", packet.destination_qp, packet.psn);
  if (packet.Is(kHasReth | kHasAtomicEth))
    text += Format(" 0x%" PRIx64 "+%u rkey 0x%x", packet.address, packet.dma_bytes, packet.key);
  if (packet.payload_bytes != 0) text += ", " + Count(packet.payload_bytes, "byte");
  return text;
}

}  // namespace simverbs::sim
