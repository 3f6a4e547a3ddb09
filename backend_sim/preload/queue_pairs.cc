// Making, changing and destroying queue pairs.
#include <cstring>

#include "backend_ibverbs/convert.h"
#include "backend_sim/core/verbs.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

// A bit for each opcode up to SEND_WITH_INV, in the order of the opcodes.
constexpr uint64_t kRcOperations = (uint64_t{IBV_QP_EX_WITH_SEND_WITH_INV} << 1) - 1;
constexpr uint64_t kUdOperations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

bool IsSupported(const ibv_qp_init_attr_ex& attr) {
  constexpr uint32_t kKnown =
      IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  const auto has = [&](uint32_t bits) { return (attr.comp_mask & bits) != 0; };
  if (has(~kKnown) || (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr.create_flags != 0)) return false;
  const uint64_t wanted = has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ? attr.send_ops_flags : 0;
  if (attr.qp_type == IBV_QPT_RC) return (wanted & ~kRcOperations) == 0;
  return attr.qp_type == IBV_QPT_UD && (wanted & ~kUdOperations) == 0;
}

// Finds a queue that may be null. False if it is stale, or belongs to another context.
template <typename Raw, typename T>
bool FindIn(Guard& guard, const Context& context, const Raw* raw, T*& queue) {
  if (raw == nullptr) return true;
  queue = guard->Find(raw);
  if (queue == nullptr) return false;
  if (As<Proxy>(*queue).context == &context) return true;
  guard.core().Report(*context.host, sim::MisuseKind::kBadCall,
                      "a new QP uses a queue of another device context");
  return false;
}

ibv_qp* CreateQpEx(ibv_context* /*context*/, ibv_qp_init_attr_ex* attr) {
  if (!IsSupported(*attr)) return Null(EOPNOTSUPP);
  Guard guard;
  sim::Pd* pd = (attr->comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? guard->Find(attr->pd) : nullptr;
  if (pd == nullptr) return Null(EINVAL);
  Context* context = As<Proxy>(*pd).context;
  sim::QpSetup setup{.type = static_cast<QpType>(attr->qp_type),
                     .capacity = ibverbs::FromIbv(attr->cap)};
  if (!FindIn(guard, *context, attr->send_cq, setup.send_cq) ||
      !FindIn(guard, *context, attr->recv_cq, setup.receive_cq) ||
      !FindIn(guard, *context, attr->srq, setup.srq))
    return Null(EINVAL);
  setup.capacity.send_sges = std::max(setup.capacity.send_sges, 1U);
  setup.capacity.receive_sges = std::max(setup.capacity.receive_sges, 1U);
  const auto [qp, error] = CreateQp(guard.core(), *pd, setup);
  if (qp == nullptr) return Null(error);

  attr->cap = ibverbs::ToIbv(qp->capacity);
  auto& proxy = guard->Make<QpProxy>(context, *qp);
  ibv_qp& raw = *proxy.qp();
  raw.context = &context->verbs.context;
  raw.qp_context = attr->qp_context;
  raw.pd = attr->pd;
  raw.send_cq = attr->send_cq;
  raw.recv_cq = attr->recv_cq;
  raw.srq = attr->srq;
  raw.handle = qp->handle;
  raw.qp_num = qp->number;
  raw.qp_type = attr->qp_type;
  proxy.signal_all = attr->sq_sig_all != 0;
  if ((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0) {
    proxy.builder_operations = attr->send_ops_flags;
    proxy.raw.batch = &proxy.batch;
    AddBuilderCalls(proxy.raw.ex);
  }
  return proxy.qp();
}

// The mask's bits that the core knows nothing of.
int CheckOtherAttributes(const sim::Core& core, const sim::Qp& qp, const ibv_qp_attr& attr,
                         int mask) {
  const auto refuse = [&](const char* why) {
    return core.Report(*qp.host, sim::MisuseKind::kBadCall, std::string("a modify of a QP ") + why,
                       EINVAL);
  };
  const bool moves = (mask & IBV_QP_STATE) != 0;
  if (moves && attr.qp_state > IBV_QPS_ERR) return refuse("names no state");
  if ((mask & (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_RATE_LIMIT)) != 0)
    return EOPNOTSUPP;
  if ((mask & ~(ibverbs::kKnownQpMask | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY)) != 0)
    return refuse("has mask bits that no step takes");
  if ((mask & IBV_QP_CUR_STATE) != 0 && static_cast<QpState>(attr.cur_qp_state) != qp.state)
    return refuse("is wrong about its current state");
  if ((mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) != 0 && !(moves && attr.qp_state == IBV_QPS_SQD))
    return refuse("asks for SQ_DRAINED without moving to SQD");
  return 0;
}

}  // namespace

void AddQpOperations(verbs_context& verbs) { verbs.create_qp_ex = CreateQpEx; }

bool IsDraining(sim::Qp& qp) {
  return qp.state == QpState::kSendDrained && !qp.sends.empty() && qp.sends[qp.sends.head].started;
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) {
  ibv_qp_init_attr_ex extended = Extend(*attr, pd);
  ibv_qp* qp = CreateQpEx(nullptr, &extended);
  attr->cap = extended.cap;
  return qp;
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* raw) {
  Guard guard;
  const sim::Qp* qp = guard->Find(raw);
  if (qp == nullptr) return Null(EINVAL);
  auto& proxy = As<QpProxy>(*qp);
  return proxy.builder_operations ? &proxy.raw.ex : Null(EOPNOTSUPP);
}

int ibv_modify_qp(ibv_qp* raw, ibv_qp_attr* attr, int mask) {
  Guard guard;
  sim::Qp* qp = guard->Find(raw);
  if (qp == nullptr) return Errno(EINVAL);
  if (const int error = CheckOtherAttributes(guard.core(), *qp, *attr, mask)) return Errno(error);
  if (const int error = ModifyQp(guard.core(), *qp, ibverbs::FromIbv(*attr, mask)))
    return Errno(error);
  if ((mask & IBV_QP_STATE) != 0) raw->state = attr->qp_state;
  if ((mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) != 0 && attr->en_sqd_async_notify != 0) {
    IsDraining(*qp) ? guard->draining.push_back(qp->handle)
                    : guard.core().Raise(*qp->host, qp, AsyncEvent::kSendQueueDrained);
  }
  return 0;
}

int ibv_query_qp(ibv_qp* raw, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) {
  Guard guard;
  sim::Qp* qp = guard->Find(raw);
  if (qp == nullptr) return Errno(EINVAL);
  *attr = {};
  ibverbs::ToIbv(QueryQp(*qp), *attr);
  attr->cur_qp_state = attr->qp_state;
  attr->cap = ibverbs::ToIbv(qp->capacity);
  attr->sq_draining = IsDraining(*qp) ? 1 : 0;
  *init = {raw->qp_context,
           raw->send_cq,
           raw->recv_cq,
           raw->srq,
           attr->cap,
           raw->qp_type,
           As<QpProxy>(*qp).signal_all ? 1 : 0};
  if ((mask & IBV_QP_STATE) != 0) raw->state = attr->qp_state;
  return 0;
}

// The order of the bytes within a packet's copy is not promised.
int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*opcode*/, uint32_t /*flags*/) {
  return 0;
}

}  // extern "C"

ibv_qp_init_attr_ex Extend(const ibv_qp_init_attr& attr, ibv_pd* pd) {
  ibv_qp_init_attr_ex extended{};
  std::memcpy(&extended, &attr, offsetof(ibv_qp_init_attr_ex, comp_mask));
  extended.comp_mask = IBV_QP_INIT_ATTR_PD;
  extended.pd = pd;
  return extended;
}

}  // namespace simverbs::preload
