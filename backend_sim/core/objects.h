// The state of hosts and of the objects on them. Only the core's own functions change it;
// adapters read it, and keep their side of an object in `owner`.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "backend_sim/core/handle_table.h"
#include "backend_sim/core/hooks.h"
#include "backend_sim/core/random.h"
#include "simverbs/sim/host_config.h"

namespace simverbs::sim {

enum class ObjectKind : uint8_t { kPd, kRegion, kWindow, kCq, kQp, kSrq, kAddress, kCmId };
inline constexpr size_t kObjectKinds = 8;

constexpr const char* NounOf(ObjectKind kind) {
  constexpr const char* kNouns[kObjectKinds] = {
      "protection domain",    "region",         "window", "CQ", "QP",
      "shared receive queue", "address handle", "CM id"};
  return kNouns[static_cast<size_t>(kind)];
}

inline constexpr int kByteTimeShift = 20;

struct Host {
  bool reachable() const { return troubles == 0; }
  bool dead() const { return crashed || removed; }

  HostConfig config;
  uint32_t index = 0;
  uint16_t lid = 0;
  uint64_t guid = 0;
  std::vector<Gid> addresses;
  std::vector<Gid> gids;
  void* owner = nullptr;

  uint32_t links_down = 0;  // Outages in force; they can overlap.
  uint32_t troubles = 0;    // The same, and one for a crash or a removal.
  bool crashed = false;
  bool removed = false;
  bool reject_next = false;
  bool spinning = false;
  Time paused_until{};

  // The link, and the queue pairs that take turns on it.
  uint64_t time_per_byte = 0;  // In nanoseconds, shifted left by kByteTimeShift.
  Time link_free_at{};
  Packet* last_on_wire = nullptr;
  Qp* first_ready = nullptr;
  Qp* last_ready = nullptr;
  uint32_t waiting = 0;
  Timer transmit;

  std::array<uint32_t, kObjectKinds> live{};
  uint64_t locked_bytes = 0;
  uint64_t next_iova = 0x1000;
  uint32_t qkey_violations = 0;
  std::multimap<uint16_t, CmId*> ports;
  uint16_t next_port = 0;
  Random doorbell_random;
  Random psn_random;
  Random cm_random;
};

struct Object {
  Handle handle = 0;
  ObjectKind kind = ObjectKind::kPd;
  Host* host = nullptr;
  void* owner = nullptr;
  uint32_t users = 0;  // Objects that keep this one from being destroyed.
};

struct Pd : Object {};

// A region or a window: the two share one space of keys.
struct Key : Object {
  bool is_window() const { return kind == ObjectKind::kWindow; }
  uint32_t number() const { return SlotOf(handle) + 1; }

  Pd* pd = nullptr;
  uint32_t key = 0;
  std::byte* memory = nullptr;
  uint64_t iova = 0;
  uint64_t length = 0;
  Access access = Access::kNone;
  WindowType window_type = WindowType::kType1;
  Key* region = nullptr;  // What a window is bound to.
  Handle bound_qp = 0;    // For type 2.
};

struct Cq : Object {
  enum class Armed : uint8_t { kNo, kSolicited, kAny };

  std::vector<Completion> ring;
  uint32_t entries = 0;
  uint32_t head = 0;
  uint32_t count = 0;
  Armed armed = Armed::kNo;
  bool has_channel = false;
  bool overrun = false;
  Timer fail_users;
};

struct Address : Object {
  Pd* pd = nullptr;
  Route route;
};

// Work requests in posting order, with their SGEs. `head` and `tail` only ever grow.
template <typename Entry>
struct WorkRing {
  void Allocate(uint32_t new_depth, uint32_t new_max_sges) {
    depth = new_depth;
    max_sges = new_max_sges;
    while (mask + 1 < depth) mask = mask * 2 + 1;
    entries.resize(mask + 1);
    sges.resize(entries.size() * max_sges);
  }

  bool empty() const { return head == tail; }
  uint64_t size() const { return tail - head; }
  Entry& operator[](uint64_t sequence) { return entries[sequence & mask]; }
  std::span<Sge> SgesOf(uint64_t sequence) {
    return {sges.data() + (sequence & mask) * max_sges, (*this)[sequence].sge_count};
  }

  std::vector<Entry> entries;
  std::vector<Sge> sges;
  uint64_t mask = 0;
  uint64_t head = 0;
  uint64_t tail = 0;
  uint32_t depth = 0;
  uint32_t max_sges = 0;
};

struct ReceiveEntry {
  uint64_t id = 0;
  uint32_t length = 0;
  uint32_t sge_count = 0;
  std::unique_ptr<Tamper> tamper;
};

struct Srq : Object {
  Pd* pd = nullptr;
  WorkRing<ReceiveEntry> queue;
  uint32_t limit = 0;
};

struct CmId : Object {
  enum class State : uint8_t {
    kIdle,
    kListening,
    kResolvingAddress,
    kAddressResolved,
    kResolvingRoute,
    kRouteResolved,
    kReqSent,
    kReqReceived,
    kRepSent,
    kRepReceived,
    kEstablished,
    kDreqSent,
    kDreqReceived,
    kTimewait,
    kClosed,
  };

  State state = State::kIdle;
  bool bound = false;
  bool ipv6_only = false;  // Its IPv6 wildcard leaves IPv4 to others.
  bool passive = false;
  bool was_connected = false;
  SocketAddress local;
  SocketAddress peer;
  Route route;
  Handle qp = 0;        // The queue pair that this id moves, if any.
  Handle listener = 0;  // Where a request came in, until it is taken.
  uint32_t backlog_left = 0;
  uint8_t tos = 0;
  std::optional<uint8_t> ack_timeout;
  CmMessage ours;    // The REQ or REP that this end sent.
  CmMessage theirs;  // The peer's.
  uint32_t tries_left = 0;
  Duration retry_interval{};
  Time give_up_at{};
  Timer timer;
};

}  // namespace simverbs::sim
