// What the files of entry points need of each other. Functions that take a Guard, a Device or a
// core object run under the lock; the others take it.
#pragma once

#include "backend_sim/preload/runtime.h"

namespace simverbs::preload {

// devices.cc
void SetUpDevice(Device& device, sim::Host& host);
// Null, with errno set, if there are no descriptors to be had.
ibv_context* OpenContext(Guard& guard, Device& device);

// Each of these files puts its inline calls into a new context.
void AddPortOperations(verbs_context& verbs);
void AddMemoryOperations(verbs_context& verbs);
void AddCqOperations(verbs_context& verbs);
void AddQpOperations(verbs_context& verbs);
void AddPostOperations(verbs_context& verbs);
void AddDestroyOperations(verbs_context& verbs);

// memory.cc
ibv_pd* AllocatePd(Guard& guard, Context& context);

// destroy.cc. As the kernel does when a context is closed; here it is also worth a report.
void DestroyLeftovers(Guard& guard, const Context& context);

// extended_polling.cc
void AddPollingCalls(ibv_cq_ex& cq);

// queue_pairs.cc
bool IsDraining(sim::Qp& qp);
ibv_qp_init_attr_ex Extend(const ibv_qp_init_attr& attr, ibv_pd* pd);
// work_request_builder.cc
void AddBuilderCalls(ibv_qp_ex& qp);

// cm_ids.cc
// Fills in the id's device and addresses from where its core end stands.
void Refresh(Guard& guard, Id& id);
// cm_events.cc
// For a synchronous id, waits for the outcome of its last call. Returns as that call does.
int Complete(rdma_cm_id* raw);
// Null, with errno set, if there are no descriptors to be had.
CmChannel* OpenCmChannel(Guard& guard);
void CloseCmChannel(Guard& guard, CmChannel& channel);
int Acknowledge(Guard& guard, rdma_cm_event* raw);
// Moves the id and its unread events to `channel`, or with null to one of its own.
int Migrate(Guard& guard, Id& id, CmChannel* channel);

// Runs `call` on an id that has reached one host, and returns as librdmacm does.
template <typename Call>
int OnEnd(rdma_cm_id* raw, Call call) {
  Guard guard;
  Id* id = guard->Find<Id>(raw);
  if (id == nullptr || id->ends.size() != 1) return MinusOne(EINVAL);
  const int error = call(guard, *id->ends[0]);
  Refresh(guard, *id);
  return MinusOne(error);
}

}  // namespace simverbs::preload
