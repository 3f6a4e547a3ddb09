// The verbs, as the core offers them to its adapters. Objects come from the core's handle
// tables, where an adapter looks up what it cannot trust. A call returns 0 or an errno, and one
// that fails changes nothing. A destroy of something in use gives EBUSY.
#pragma once

#include "backend_sim/core/core.h"

namespace simverbs::sim {

// memory.cc
Made<Pd> AllocatePd(Core& core, Host& host);
int DestroyPd(Core& core, Pd& pd);
// Without an `iova` the core picks one that is the same in every run.
Made<Key> RegisterRegion(Core& core, Pd& pd, std::span<std::byte> bytes, Access access,
                         std::optional<uint64_t> iova);
Made<Key> AllocateWindow(Core& core, Pd& pd, WindowType type);
int DestroyKey(Core& core, Key& key);
// Unbinds the region's windows, for an adapter that cannot keep its memory alive any longer.
void RevokeWindows(Core& core, Key& region);
// A region that grants remote access has its lkey as its rkey; any other has 0.
uint32_t RkeyOf(const Key& region);

// completions.cc
Made<Cq> CreateCq(Core& core, Host& host, uint32_t entries, bool has_channel);
int ResizeCq(Core& core, Cq& cq, uint32_t entries);
int DestroyCq(Core& core, Cq& cq);

int ArmCq(Core& core, Cq& cq, bool solicited_only);

inline size_t PollCq(Cq& cq, std::span<Completion> out) {
  if (cq.count == 0) return 0;
  const auto count = static_cast<uint32_t>(std::min<size_t>(out.size(), cq.count));
  uint32_t at = cq.head;
  for (Completion& completion : out.first(count)) {
    completion = cq.ring[at];
    if (++at == cq.entries) at = 0;
  }
  cq.count -= count;
  // An empty ring starts again at its front, which is still in the cache.
  cq.head = cq.count != 0 ? at : 0;
  return count;
}

// receive_queues.cc
Made<Srq> CreateSrq(Core& core, Pd& pd, uint32_t depth, uint32_t sges);
int ArmSrq(Core& core, Srq& srq, uint32_t limit);
int ResizeSrq(Core& core, Srq& srq, uint32_t depth);
int DestroySrq(Core& core, Srq& srq);
PostResult PostReceive(Core& core, Srq& srq, std::span<const ReceiveRequest> requests);
PostResult PostReceive(Core& core, Qp& qp, std::span<const ReceiveRequest> requests);

// queue_pairs.cc
struct QpSetup {
  QpType type = QpType::kReliable;
  Cq* send_cq = nullptr;
  Cq* receive_cq = nullptr;
  Srq* srq = nullptr;
  QpCapacity capacity{};
};
Made<Qp> CreateQp(Core& core, Pd& pd, const QpSetup& setup);
void DestroyQp(Core& core, Qp& qp);

// transitions.cc
int ModifyQp(Core& core, Qp& qp, const QpAttributes& change);
QpAttributes QueryQp(const Qp& qp);

// post_send.cc. A request's refs are handles.
PostResult PostSend(Core& core, Qp& qp, std::span<const SendRequest> requests);
// The same, but one that is refused keeps all the others out too.
int PostAllOrNone(Core& core, Qp& qp, std::span<const SendRequest> requests);

// datagram.cc
Made<Address> CreateAddress(Core& core, Pd& pd, const Path& path);
void DestroyAddress(Core& core, Address& address);

// mishaps.cc
PortInfo QueryPort(const Host& host);

}  // namespace simverbs::sim
