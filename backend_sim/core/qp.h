// The state of a queue pair: what was posted, and where its requester and responder stand.
#pragma once

#include "backend_sim/core/objects.h"

namespace simverbs::sim {

constexpr bool IsAtomic(Opcode op) { return op == Opcode::kCompareSwap || op == Opcode::kFetchAdd; }
constexpr bool AwaitsData(Opcode op) { return op == Opcode::kRead || IsAtomic(op); }
constexpr bool IsLocal(Opcode op) {
  return op == Opcode::kBindWindow || op == Opcode::kLocalInvalidate;
}
constexpr bool IsWrite(Opcode op) {
  return op == Opcode::kWrite || op == Opcode::kWriteWithImmediate;
}

struct SendEntry {
  uint64_t end_psn() const { return first_psn + packets; }

  uint64_t id = 0;
  Opcode opcode = Opcode::kSend;
  SendFlags flags = SendFlags::kNone;
  uint32_t length = 0;
  uint32_t source_length = 0;  // Differs from `length` only after a resize fault.
  uint32_t sge_count = 0;
  uint32_t packets = 0;
  uint64_t first_psn = 0;
  uint64_t remote_address = 0;
  uint32_t rkey = 0;
  uint32_t immediate = 0;
  uint64_t compare_or_add = 0;
  uint64_t swap = 0;
  uint64_t checksum = 0;  // Of the payload at the post; 0 if it is not watched.
  CompletionStatus status = CompletionStatus::kSuccess;  // A local error, due once it is oldest.
  bool started = false;
  Binding binding;
  Destination destination;
  std::unique_ptr<Tamper> tamper;
};

// PSNs count in 64 bits here, and wrap only on the wire: unacked <= next <= sent <= posted.
struct Requester {
  uint64_t unacked_psn = 0;
  uint64_t next_psn = 0;
  uint64_t sent_psn = 0;
  uint64_t posted_psn = 0;
  uint64_t next = 0;  // The request that next_psn belongs to.
  uint32_t reads_in_flight = 0;
  uint32_t reads_queued = 0;
  uint8_t retries_left = 0;
  uint8_t rnr_retries_left = 0;
  bool rnr_waiting = false;
  bool rewound = false;  // Gone back, and no progress since: further gaps are old news.
  Time deadline = kNever;
};

// A reply that waits its turn on the link behind a long READ.
struct Reply {
  WireOp op = WireOp::kAck;  // kAck, kAtomicAck, or kReadRequest for all of a READ's responses.
  uint8_t syndrome = kSyndromeAck;
  uint32_t psn = 0;
  uint32_t key = 0;
  uint32_t length = 0;
  uint32_t offset = 0;
  uint64_t value = 0;  // A READ's address, or an atomic's old value.
};

struct Responder {
  uint32_t expected_psn = 0;
  uint32_t msn = 0;
  bool nak_sent = false;
  bool heard = false;
  uint16_t in_message = 0;  // kIsSend or kIsWrite between a first and a last packet.
  uint32_t offset = 0;
  uint32_t write_key = 0;
  uint32_t write_length = 0;
  uint64_t write_address = 0;
  std::vector<Reply> replies;
  size_t first_reply = 0;
  std::vector<Reply> atomics;  // Recent results, so that a duplicate is answered and not redone.
};

// The receive that the message in progress has taken from its queue.
struct ActiveReceive {
  bool taken = false;
  uint64_t sequence = 0;
  ReceiveEntry entry;
  std::vector<Sge> sges;
};

// Completions that a hold fault makes late, with those that came after them.
struct HeldCompletions {
  struct Entry {
    Completion completion;
    bool solicited;
  };

  Cq* cq = nullptr;
  std::vector<Entry> entries;
  Timer release;
};

struct Qp : Object {
  Pd* pd = nullptr;
  Srq* srq = nullptr;
  QpType type = QpType::kReliable;
  uint32_t number = 0;
  QpCapacity capacity;
  QpState state = QpState::kReset;
  QpAttributes attributes;  // As last set; every member has a value.
  uint32_t mtu_bytes = 0;
  Route route;

  WorkRing<SendEntry> sends;
  std::vector<std::byte> inline_bytes;
  WorkRing<ReceiveEntry> receives;
  ActiveReceive receive;
  HeldCompletions send_side;
  HeldCompletions receive_side;

  Requester requester;
  Responder responder;
  Timer timer;
  bool ready = false;
  Time slice_ends{};  // Until when its doorbells jump a long line; 0 before the first of them.
  Qp* next_ready = nullptr;
};

// Even an empty message takes one.
inline uint32_t PacketsFor(const Qp& qp, uint32_t bytes) {
  return bytes <= qp.mtu_bytes ? 1 : (bytes - 1) / qp.mtu_bytes + 1;
}

// Numbers up to this one are reserved, as on real devices.
inline constexpr uint32_t kFirstQpNumber = 17;

}  // namespace simverbs::sim
