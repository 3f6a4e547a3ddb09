// The C structs that a program holds, each inside a proxy with what else the adapter keeps for
// it. The runtime owns them, and its lock guards them. A core object's `owner` is its proxy.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_verbs.h>

#include <optional>
#include <string>
#include <vector>

#include "backend_sim/core/core.h"
#include "backend_sim/preload/mailbox.h"
#include "backend_sim/preload/send_list.h"

namespace simverbs::preload {

struct Context;

struct Proxy {
  virtual ~Proxy() = default;

  const void* address = nullptr;  // Of the struct that the program knows.
  Context* context = nullptr;
  int64_t unacknowledged = 0;  // Events that were read. A destroy waits for them.
};

template <typename Raw>
struct ProxyOf : Proxy {
  ProxyOf() { address = &raw; }

  Raw raw{};
};

// The proxy of a core object.
template <typename P>
P& As(const sim::Object& object) {
  return static_cast<P&>(*static_cast<Proxy*>(object.owner));
}

struct Context : Proxy {
  struct Event {
    ibv_async_event raw;
    Proxy* subject;  // Null for the device and its port.
  };

  Context() { address = &verbs.context; }

  verbs_context verbs{};
  sim::Host* host = nullptr;
  Mailbox<Event> events;
};

// What the adapter keeps for a host; the host's `owner`. It lives as long as the process.
struct Device {
  ibv_device raw{};
  // Vendors' libraries look behind an ibv_device to learn that it is not theirs.
  std::array<void*, 32> private_part{};
  sim::Host* host = nullptr;
  std::vector<Context*> contexts;
  // What the connection manager has opened for its ids.
  ibv_context* cm_context = nullptr;
  ibv_pd* cm_pd = nullptr;
};

inline Device& DeviceOf(const sim::Host& host) { return *static_cast<Device*>(host.owner); }

// The extended calls get only the struct, so what they need lies right behind it.
struct ExtendedCq {
  ibv_cq_ex ex;
  ibv_wc current;
};

struct ExtendedQp {
  ibv_qp_ex ex;
  SendList* batch;
};

struct CqProxy : ProxyOf<ExtendedCq> {
  ibv_cq* cq() { return ibv_cq_ex_to_cq(&raw.ex); }

  struct Channel* channel = nullptr;
};

struct Channel : ProxyOf<ibv_comp_channel> {
  Mailbox<CqProxy*> events;
};

struct QpProxy : ProxyOf<ExtendedQp> {
  ibv_qp* qp() { return &raw.ex.qp_base; }

  bool signal_all = false;
  std::optional<uint64_t> builder_operations;  // Set if it was made for the ibv_wr_* calls.
  SendList batch;
};

struct CmEventProxy : ProxyOf<rdma_cm_event> {
  struct Id* subject = nullptr;
  struct Id* payer = nullptr;  // Whose destroy waits for it: for a request, the listener's.
  std::string private_data;
};

struct CmChannel : ProxyOf<rdma_event_channel> {
  Mailbox<CmEventProxy*> events;
};

struct Id : ProxyOf<rdma_cm_id> {
  // None before it has an address; one on each host while that is the wildcard; otherwise one.
  std::vector<sim::CmId*> ends;
  CmChannel* channel = nullptr;
  bool synchronous = false;
  bool ipv6_only = false;
  uint8_t tos = 0;
  std::optional<uint8_t> ack_timeout;
  ibv_sa_path_rec path{};
  std::optional<ibv_qp_init_attr> qp_for_requests;  // From rdma_create_ep.
};

}  // namespace simverbs::preload
