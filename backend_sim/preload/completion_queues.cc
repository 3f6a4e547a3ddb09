// Completion queues and their channels.
#include <endian.h>
#include <sched.h>

#include "backend_sim/core/verbs.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

ibv_wc ToWc(const Completion& completion) {
  ibv_wc wc{};
  wc.wr_id = completion.id;
  wc.status = static_cast<ibv_wc_status>(completion.status);
  wc.opcode = static_cast<ibv_wc_opcode>(completion.opcode);
  wc.vendor_err = completion.vendor_error;
  wc.byte_len = completion.length;
  wc.imm_data = Has(completion.flags, CompletionFlags::kInvalidated)
                    ? completion.invalidated_rkey
                    : htobe32(completion.immediate);
  wc.qp_num = completion.qp_num;
  wc.src_qp = completion.source_qp;
  wc.wc_flags = static_cast<unsigned>(completion.flags);
  wc.slid = completion.source_lid;
  return wc;
}

int Poll(ibv_cq* raw, int room, ibv_wc* out) {
  int count = 0;
  {
    Guard guard;
    sim::Cq* cq = guard.FindAwake(raw);
    if (cq == nullptr) return -Errno(EINVAL);
    for (Completion completion; count < room && PollCq(*cq, {&completion, 1}) == 1;)
      out[count++] = ToWc(completion);
  }
  // A thread that spins here must not keep the lock from the one that it waits for.
  if (count == 0) sched_yield();
  return count;
}

int Arm(ibv_cq* raw, int solicited_only) {
  Guard guard;
  sim::Cq* cq = guard->Find(raw);
  return Errno(cq != nullptr ? ArmCq(guard.core(), *cq, solicited_only != 0) : EINVAL);
}

ibv_cq_ex* CreateCqEx(ibv_context* raw, ibv_cq_init_attr_ex* attr) {
  const uint32_t flags = (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attr->flags : 0;
  if ((attr->wc_flags & ~uint64_t{IBV_WC_STANDARD_FLAGS}) != 0 ||
      (attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ||
      (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0)
    return Null(EOPNOTSUPP);
  Guard guard;
  auto* context = guard->Find<Context>(raw);
  auto* channel = attr->channel != nullptr ? guard->Find<Channel>(attr->channel) : nullptr;
  if (context == nullptr || attr->comp_vector != 0 ||
      (attr->channel != nullptr && (channel == nullptr || channel->raw.context != raw)))
    return Null(EINVAL);
  const auto [cq, error] = CreateCq(guard.core(), *context->host, attr->cqe, channel != nullptr);
  if (cq == nullptr) return Null(error);
  auto& proxy = guard->Make<CqProxy>(context, *cq);
  proxy.channel = channel;
  if (channel != nullptr) ++channel->raw.refcnt;
  ibv_cq_ex& ex = proxy.raw.ex;
  ex.context = raw;
  ex.channel = attr->channel;
  ex.cq_context = attr->cq_context;
  ex.handle = cq->handle;
  ex.cqe = static_cast<int>(attr->cqe);
  AddPollingCalls(ex);
  return &ex;
}

}  // namespace

void AddCqOperations(verbs_context& verbs) {
  verbs.context.ops.poll_cq = Poll;
  verbs.context.ops.req_notify_cq = Arm;
  verbs.create_cq_ex = CreateCqEx;
}

void Runtime::OnNotification(sim::Cq& cq) {
  auto& proxy = As<CqProxy>(cq);
  proxy.channel->events.Push(&proxy);
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* raw) {
  Guard guard;
  if (guard->Find<Context>(raw) == nullptr) return Null(EINVAL);
  // It is a descriptor of its own, which outlives a closed context.
  auto& channel = guard->Make<Channel>(nullptr);
  if (const int error = channel.events.Open()) {
    guard->Retire(channel);
    return Null(error);
  }
  channel.raw = {raw, channel.events.fd(), 0};
  return &channel.raw;
}

int ibv_destroy_comp_channel(ibv_comp_channel* raw) {
  Guard guard;
  auto* channel = guard->Find<Channel>(raw);
  if (channel == nullptr) return Errno(EINVAL);
  if (raw->refcnt != 0)
    return Errno(guard.core().Report(*guard->Find<Context>(raw->context)->host,
                                     sim::MisuseKind::kInUse,
                                     "completion channel destroyed while a CQ uses it", EBUSY));
  channel->events.Close();
  guard->Retire(*channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* raw, int entries, void* cq_context, ibv_comp_channel* channel,
                      int vector) {
  ibv_cq_init_attr_ex attr{};
  attr.cqe = static_cast<uint32_t>(entries);
  attr.cq_context = cq_context;
  attr.channel = channel;
  attr.comp_vector = static_cast<uint32_t>(vector);
  return ibv_cq_ex_to_cq(CreateCqEx(raw, &attr));
}

int ibv_resize_cq(ibv_cq* raw, int entries) {
  Guard guard;
  sim::Cq* cq = guard->Find(raw);
  if (cq == nullptr) return Errno(EINVAL);
  if (const int error = ResizeCq(guard.core(), *cq, static_cast<uint32_t>(entries)))
    return Errno(error);
  raw->cqe = entries;
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* raw, ibv_cq** cq, void** cq_context) {
  return ReadEvent<Channel>(raw, [&](Guard& /*guard*/, CqProxy* proxy) {
    ++proxy->unacknowledged;
    *cq = proxy->cq();
    *cq_context = proxy->cq()->cq_context;
  });
}

void ibv_ack_cq_events(ibv_cq* raw, unsigned count) {
  Guard guard;
  const sim::Cq* cq = guard->Find(raw);
  if (cq == nullptr) return;
  raw->comp_events_completed += count;
  int64_t& owed = As<Proxy>(*cq).unacknowledged;
  if (count > owed)
    guard.core().Report(
        *cq->host, sim::MisuseKind::kBadCall,
        "more CQ events are acknowledged than were read, so a real destroy would hang");
  owed -= std::min<int64_t>(owed, count);
}

}  // extern "C"
}  // namespace simverbs::preload
