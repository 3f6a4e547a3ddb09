// What the core shows of its devices and objects. A view holds no way to change anything. A
// reference to one stays current, and is good for as long as its object lives.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <vector>

#include "simverbs/attributes.h"
#include "simverbs/core/handles.h"
#include "simverbs/core/nic_profile.h"
#include "simverbs/core/packet.h"
#include "simverbs/sim/counters.h"
#include "simverbs/sim/host_config.h"
#include "simverbs/work.h"

namespace simverbs::sim {

// Queue pair numbers below this one are reserved, as on real devices.
inline constexpr uint32_t kFirstQpNumber = 17;
inline constexpr uint16_t kDefaultPkey = 0xffff;

// XRC's two kinds of queue pair, with libibverbs' numbers. The C++ interface does not offer them.
inline constexpr auto kXrcSend = static_cast<QpType>(9);
inline constexpr auto kXrcReceive = static_cast<QpType>(10);

constexpr uint64_t GuidOf(DeviceIndex device) { return 0x0200'00ff'fe00'0001 + device; }

// Linux gives a device that has come back a new index, by which libraries tell it from the old one.
constexpr uint32_t KernelIndexOf(DeviceIndex device, uint32_t returns) {
  return device + (returns % (1U << 15) << 16);
}

// Null for an empty entry. A table is in order of index, and may have holes.
inline const GidEntry* GidAt(const std::vector<GidEntry>& table, uint32_t index) {
  const auto found = std::ranges::find(table, index, &GidEntry::index);
  return found != table.end() ? &*found : nullptr;
}

// A machine, which users call a host. Its programs crash or pause together, whichever of its
// devices they use.
struct NodeView {
  NodeIndex index = 0;
  std::string name;
  std::vector<DeviceIndex> devices;  // In order of rail.
  bool crashed = false;
  uint32_t reboots = 0;
  Time paused_until{};
};

struct PortView {
  uint16_t lid = 0;
  std::vector<Gid> addresses;  // The first is IPv4, and the second IPv6.
  std::vector<GidEntry> gids;
  std::vector<GidEntry> source_gids;  // What routes start from. Only on iWARP is `gids` different.
  uint32_t gid_changes = 0;

  bool down = false;     // Its device is dead, or its link is cut.
  uint32_t outages = 0;  // The cuts in force, which can overlap.
  Time restored_at{};
  uint32_t qkey_violations = 0;
  Counters counters;
};

// An RDMA adapter. Each has one port.
struct DeviceView {
  bool is_roce() const { return config.link_layer == LinkLayer::kEthernet; }
  bool dead() const { return node->crashed || removed; }
  bool reachable() const { return !port.down; }
  bool has_carrier() const { return port.outages == 0 && !removed; }

  HostConfig config;
  NicProfile nic;
  DeviceIndex index = 0;
  const NodeView* node = nullptr;
  uint32_t rail = 0;      // Its place among the node's devices.
  bool is_wired = false;  // A real stack is behind its port, through Core::AttachWire.
  bool removed = false;
  uint32_t removals = 0;  // Those in force, which can overlap.
  uint32_t returns = 0;   // How often it has come back since it was first removed.
  PortView port;
};

// A memory region or a memory window.
struct MkeyView {
  uint32_t key = 0;
  uint64_t iova = 0;
  uint64_t length = 0;
  Access access = Access::kNone;
  uint32_t rkey = 0;  // The key, where peers may be told of it; otherwise 0.
};

// Registered pages that their process has let go. An adapter still has them pinned.
struct LostPages {
  enum class How : uint8_t { kUnmapped, kMappedOver, kRemapped, kDiscarded, kFreed, kFreedOnGpu };

  uint64_t address = 0;
  uint64_t length = 0;
  How how = How::kUnmapped;
};

// A send queue, a receive queue or a shared receive queue.
struct WorkQueueId {
  enum class Kind : uint32_t { kSend, kReceive, kSharedReceive };

  // clang-tidy 14 takes the 0 in the generated comparison for a pointer.
  // NOLINTNEXTLINE(modernize-use-nullptr)
  auto operator<=>(const WorkQueueId&) const = default;

  Kind kind = Kind::kSend;
  uint32_t handle = 0;  // Its QP's, or the SRQ's.
};

// A completion, when it was written, and the slots that polling it gives back.
struct Cqe {
  Completion completion;
  Time time{};
  WorkQueueId queue{};
  uint32_t slots = 0;
};

// The requests that a work queue is sure to accept, until it is next modified. One on UD must also
// name a live address handle.
struct PostRoom {
  uint32_t requests = 0;
  uint32_t sges = 0;
  uint32_t inline_bytes = 0;
  // For a send queue, a bit for each Opcode.
  uint32_t opcodes = 0;
  uint32_t inline_opcodes = 0;
};

struct CqView {
  enum class Armed : uint8_t { kNo, kSolicited, kAny };

  uint32_t entries = 0;
  uint32_t count = 0;  // The completions that wait to be polled.
  Armed armed = Armed::kNo;
  bool has_channel = false;
  bool overrun = false;
};

struct SrqView {
  uint32_t depth = 0;
  uint32_t max_sges = 0;
  uint32_t limit = 0;
  uint32_t number = 0;  // What XRC senders call it.
};

struct QpView {
  QpType type = QpType::kReliable;
  uint32_t number = 0;
  QpCapacity capacity;
  QpState state = QpState::kReset;
  bool has_srq = false;
};

// The connection manager's port spaces, with librdmacm's numbers.
enum class PortSpace : uint16_t {
  kIpoib = 0x0002,
  kTcp = 0x0106,
  kUdp = 0x0111,
  kInfiniBand = 0x013f
};

struct CmIdView {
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
  PortSpace space = PortSpace::kTcp;
  bool datagram = false;   // It looks up UD queue pairs, and makes no connection.
  bool on_device = false;  // Its address has tied it to one device.
  bool has_path = false;
  SocketAddress local;
  SocketAddress peer;
  Route route;
};

enum class ObjectKind : uint8_t { kPd, kMr, kMw, kCq, kQp, kSrq, kAh, kCmId, kXrcd, kContext };
inline constexpr size_t kObjectKinds = 10;

// What reports call an object of that kind: "protection domain".
const char* NounOf(ObjectKind kind);

// An object of any process, as `rdma resource` lists it. Only the view of its kind is not null.
struct Resource {
  ObjectKind kind{};
  ProcessHandle process{};
  uint32_t number = 0;
  uint32_t users = 0;
  uint64_t site = 0;         // Of the call that made it, as Caller::site.
  bool is_internal = false;  // As Caller::is_internal.
  const QpView* qp = nullptr;
  const QpAttributes* qp_attributes = nullptr;
  const CqView* cq = nullptr;
  const MkeyView* mr = nullptr;
  const CmIdView* cm_id = nullptr;
};

}  // namespace simverbs::sim
