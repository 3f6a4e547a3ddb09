// The three places where the core meets the rest: a sink for what applications see, an injector
// that decides faults, and observers that change nothing. The core owns none of them. Sinks and
// observers must not call back into it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "backend_sim/core/packet.h"
#include "simverbs/sim/fault.h"
#include "simverbs/sim/misuse.h"
#include "simverbs/work.h"

namespace simverbs::sim {

struct CmId;
struct Cq;
struct Object;
struct Qp;

class EventSink {
 public:
  virtual ~EventSink() = default;

  virtual void OnNotification(Cq& cq) = 0;
  // `object` is the QP, CQ or SRQ concerned; null for the device and its port.
  virtual void OnAsyncEvent(Host& host, Object* object, AsyncEvent event) = 0;
  // For kConnectRequest `id` is the new id, whose `listener` says where it came in.
  virtual void OnCmEvent(CmId& id, const CmEvent& event) = 0;
  // A DMA write or a completion, on a host whose `spinning` is set; or the host's crash.
  virtual void OnActivity(Host& host) = 0;
};

// What faults do to one work request.
struct Tamper {
  struct Patch {
    uint64_t offset = 0;
    std::vector<std::byte> bytes{};
  };

  // Changes `data`, which is the part of the payload that starts at `offset`.
  void Apply(uint64_t offset, std::span<std::byte> data) const;

  std::optional<uint32_t> length{};
  std::vector<Patch> patches{};
  std::optional<uint64_t> flipped_bit{};
  bool bad_key = false;
  std::optional<CompletionStatus> status{};
  Duration hold{};
};

struct Verdict {
  bool drop = false;
  bool duplicate = false;
  Duration delay{};
};

class Injector {
 public:
  virtual ~Injector() = default;

  // The errno that the call is to fail with, or 0.
  virtual int OnCall(Host& host, Call call) = 0;
  // Called before a request of `length` bytes is queued. Null leaves it alone.
  virtual std::unique_ptr<Tamper> OnRequest(Host& host, Qp* qp, Trigger kind, uint32_t length) = 0;
  virtual Verdict OnPacket(const Packet& packet) = 0;
};

// One thing that happened. Its pointers and views are good only during the call.
struct Record {
  enum Kind : uint32_t {
    kPosted,         // qp, receive, sequence, id, length; for a send also opcode
    kRetired,        // qp, receive, sequence, completion; `silent` if no entry reaches the CQ
    kPacketSent,     // packet, arrival
    kPacketLost,     // packet, text
    kPacketArrived,  // packet
    kQpState,        // qp, text; RESET, also at a destroy, discards what was posted
    kEvent,          // text: a CM or asynchronous event
    kFault,          // text
    kMisuse,         // text, misuse
    kRegistered,     // id, memory
    kDeregistered,   // id
    kDma,            // memory; a peer's WRITE also has `remote_write`, and its offset as `sequence`
  };

  Kind kind = kPosted;
  const Host* host = nullptr;
  Time time{};
  uint32_t qp = 0;  // 0 for a receive posted to a shared queue.
  bool receive = false;
  bool silent = false;
  bool remote_write = false;
  Opcode opcode = Opcode::kSend;
  uint32_t length = 0;
  uint64_t sequence = 0;  // A request's place in its queue.
  uint64_t id = 0;
  const Completion* completion = nullptr;
  const Packet* packet = nullptr;
  Time arrival{};
  std::span<const std::byte> memory{};
  MisuseKind misuse = MisuseKind::kBadCall;
  std::string_view text{};
};

template <typename... Kinds>
constexpr uint32_t MaskOf(Kinds... kinds) {
  return ((1U << kinds) | ...);
}

class Observer {
 public:
  virtual ~Observer() = default;

  // A MaskOf the kinds that it wants. Records that nobody wants are never built.
  virtual uint32_t interests() const = 0;
  virtual void Observe(const Record& record) = 0;
};

}  // namespace simverbs::sim
