// Shared receive queues.
#include "backend_sim/core/verbs.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* raw, ibv_srq_init_attr* init) {
  Guard guard;
  sim::Pd* pd = guard->Find(raw);
  if (pd == nullptr) return Null(EINVAL);
  const auto [srq, error] = CreateSrq(guard.core(), *pd, init->attr.max_wr, init->attr.max_sge);
  if (srq == nullptr) return Null(error);
  init->attr.max_sge = srq->queue.max_sges;
  auto& domain = As<ProxyOf<ibv_pd>>(*pd);
  auto& proxy = guard->Make<ProxyOf<ibv_srq>>(domain.context, *srq);
  proxy.raw = {domain.raw.context, init->srq_context, &domain.raw, srq->handle, {}, {}, 0};
  return &proxy.raw;
}

int ibv_modify_srq(ibv_srq* raw, ibv_srq_attr* attr, int mask) {
  Guard guard;
  sim::Srq* srq = guard->Find(raw);
  const bool resizes = (mask & IBV_SRQ_MAX_WR) != 0;
  const bool arms = (mask & IBV_SRQ_LIMIT) != 0;
  // Checked first, so that a modify which fails changes nothing.
  if (srq == nullptr || (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0 ||
      (resizes && (arms ? attr->srq_limit : srq->limit) > attr->max_wr))
    return Errno(EINVAL);
  if (const int error = resizes ? ResizeSrq(guard.core(), *srq, attr->max_wr) : 0)
    return Errno(error);
  return Errno(arms ? ArmSrq(guard.core(), *srq, attr->srq_limit) : 0);
}

int ibv_query_srq(ibv_srq* raw, ibv_srq_attr* attr) {
  Guard guard;
  const sim::Srq* srq = guard->Find(raw);
  if (srq == nullptr) return Errno(EINVAL);
  *attr = {srq->queue.depth, srq->queue.max_sges, srq->limit};
  return 0;
}

}  // extern "C"
}  // namespace simverbs::preload
