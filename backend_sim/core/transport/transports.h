// The transports: one table of what each allows, and the two places where they meet the fabric.
#pragma once

#include <cstdint>

#include "simverbs/attributes.h"
#include "simverbs/core/packet.h"
#include "simverbs/work.h"

namespace simverbs::sim {

struct Host;
struct Qp;
struct SendWqe;

constexpr bool IsAtomic(Opcode op) { return op == Opcode::kCompareSwap || op == Opcode::kFetchAdd; }
constexpr bool AwaitsData(Opcode op) { return op == Opcode::kRead || IsAtomic(op); }
constexpr bool IsLocal(Opcode op) {
  return op == Opcode::kBindWindow || op == Opcode::kLocalInvalidate;
}
constexpr bool IsWrite(Opcode op) {
  return op == Opcode::kWrite || op == Opcode::kWriteWithImmediate;
}
constexpr bool HasImmediate(Opcode op) {
  return op == Opcode::kSendWithImmediate || op == Opcode::kWriteWithImmediate;
}

template <typename... Opcodes>
constexpr uint32_t SetOf(Opcodes... opcodes) {
  return ((1U << static_cast<uint32_t>(opcodes)) | ...);
}

inline constexpr uint32_t kUdOpcodes = SetOf(Opcode::kSend, Opcode::kSendWithImmediate);
inline constexpr uint32_t kUcOpcodes =
    kUdOpcodes | SetOf(Opcode::kWrite, Opcode::kWriteWithImmediate, Opcode::kBindWindow,
                       Opcode::kLocalInvalidate);
inline constexpr uint32_t kRcOpcodes =
    kUcOpcodes |
    SetOf(Opcode::kRead, Opcode::kCompareSwap, Opcode::kFetchAdd, Opcode::kSendWithInvalidate);

constexpr bool IsKnown(Opcode op) {
  return static_cast<uint32_t>(op) < 32 && (kRcOpcodes & SetOf(op)) != 0;
}

struct TransportTraits {
  bool Allows(Opcode op) const { return (opcodes & SetOf(op)) != 0; }

  QpType type;
  const char* name;
  Service service;
  bool connected = true;  // It has one peer, and cuts messages into packets.
  bool reliable = true;   // It acknowledges, and sends again what was lost.
  bool sends = true;
  bool receives = true;
  uint32_t opcodes = 0;
};

// Null for a type that the simulator lacks.
const TransportTraits* TraitsOf(QpType type);

// Gives `qp` its turn at the port. True if it wants another.
bool TakeTurn(Qp& qp);
// Hands a packet that has arrived to its queue pair, or to the connection manager.
void ReceivePacket(Host& host, Packet& packet);

// The packet with number `index` of a SEND or WRITE on a connected queue pair, ready to be sent.
// Null if its payload cannot be read.
Packet* CutPacket(Qp& qp, uint64_t sequence, uint32_t index);
// A packet from a connected queue pair to its peer.
Packet& NewPacketToPeer(const Qp& qp, WireOp op, uint64_t psn, uint32_t payload_bytes);

// uc.cc and ud.cc. Each Send sends at most one packet, and is true if the QP wants another turn.
bool SendNextUc(Qp& qp);
void ReceiveUc(Qp& qp, Packet& packet);
bool SendNextUd(Qp& qp);
void ReceiveUd(Qp& qp, Packet& packet);

}  // namespace simverbs::sim
