// The queues that librdmacm makes for an id, out of plain verbs.
#include "backend_sim/core/cm.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

// For a side that the caller gave no CQ.
bool MakeCq(rdma_cm_id* id, uint32_t entries, ibv_comp_channel*& channel, ibv_cq*& cq) {
  if (cq != nullptr) return true;
  channel = ibv_create_comp_channel(id->verbs);
  if (channel != nullptr)
    cq = ibv_create_cq(id->verbs, static_cast<int>(std::max(entries, 1U)), id, channel, 0);
  return cq != nullptr;
}

void DestroyOwnCqs(rdma_cm_id* id) {
  const int error = errno;
  const auto destroy = [](ibv_cq*& cq, ibv_comp_channel*& channel) {
    if (cq != nullptr) ibv_destroy_cq(std::exchange(cq, nullptr));
    if (channel != nullptr) ibv_destroy_comp_channel(std::exchange(channel, nullptr));
  };
  destroy(id->send_cq, id->send_cq_channel);
  destroy(id->recv_cq, id->recv_cq_channel);
  errno = error;
}

// Nonzero, with errno set, unless the id is on a device and `pd` on the same.
int CheckDomain(rdma_cm_id* id, ibv_pd*& pd) {
  return OnEnd(id, [&](Guard& guard, const sim::CmId& /*end*/) {
    if (pd == nullptr) pd = id->pd;
    return id->verbs != nullptr && guard->Find(pd) != nullptr && pd->context == id->verbs ? 0
                                                                                          : EINVAL;
  });
}

}  // namespace

extern "C" {

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* attr) {
  if ((attr->comp_mask & IBV_QP_INIT_ATTR_PD) == 0) attr->pd = nullptr;
  attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
  if (CheckDomain(id, attr->pd) != 0) return -1;
  if (id->qp != nullptr) return MinusOne(EINVAL);
  ibv_qp_init_attr_ex full = *attr;
  ibv_qp* qp = nullptr;
  if ((full.send_cq != nullptr ||
       MakeCq(id, full.cap.max_send_wr, id->send_cq_channel, id->send_cq)) &&
      (full.recv_cq != nullptr ||
       MakeCq(id, full.cap.max_recv_wr, id->recv_cq_channel, id->recv_cq))) {
    if (full.send_cq == nullptr) full.send_cq = id->send_cq;
    if (full.recv_cq == nullptr) full.recv_cq = id->recv_cq;
    if (full.srq == nullptr) full.srq = id->srq;
    qp = ibv_create_qp_ex(id->verbs, &full);
  }
  if (qp != nullptr && OnEnd(id, [&](Guard& guard, sim::CmId& end) {
                         return CmAttachQp(guard.core(), end, *guard->Find(qp));
                       }) != 0) {
    const int error = errno;
    ibv_destroy_qp(std::exchange(qp, nullptr));
    errno = error;
  }
  if (qp == nullptr) {
    DestroyOwnCqs(id);
    return -1;
  }
  *attr = full;
  id->qp = qp;
  id->pd = qp->pd;
  return 0;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) {
  ibv_qp_init_attr_ex extended = Extend(*attr, pd);
  if (rdma_create_qp_ex(id, &extended) != 0) return -1;
  *attr = {attr->qp_context, extended.send_cq, extended.recv_cq, extended.srq,
           extended.cap,     attr->qp_type,    attr->sq_sig_all};
  return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) {
  ibv_destroy_qp(std::exchange(id->qp, nullptr));
  DestroyOwnCqs(id);
}

int rdma_create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) {
  if (CheckDomain(id, pd) != 0) return -1;
  if (id->srq != nullptr) return MinusOne(EINVAL);
  id->srq = ibv_create_srq(pd, attr);
  if (id->srq == nullptr) return -1;
  id->pd = pd;
  return 0;
}

int rdma_create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) {
  if ((attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 && attr->srq_type != IBV_SRQT_BASIC)
    return MinusOne(EOPNOTSUPP);
  ibv_srq_init_attr plain{attr->srq_context, attr->attr};
  const int result = rdma_create_srq(
      id, (attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) != 0 ? attr->pd : nullptr, &plain);
  attr->attr = plain.attr;
  return result;
}

void rdma_destroy_srq(rdma_cm_id* id) { ibv_destroy_srq(std::exchange(id->srq, nullptr)); }

}  // extern "C"
}  // namespace simverbs::preload
