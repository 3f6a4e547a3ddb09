// Shared receive queues, plain and for XRC.
#include <cerrno>
#include <memory>
#include <utility>

#include "verbs/entry_points.h"

namespace simverbs::preload {
namespace {

ibv_srq* CreateSrq(ibv_pd* pd, sim::SrqSetup setup, void* srq_context, ibv_srq_attr& attr) {
  setup.pd = HandleIn<sim::PdHandle>(pd);
  setup.depth = attr.max_wr;
  setup.sges = attr.max_sge;
  Session session;
  auto proxy = std::make_unique<ProxyOf<ExtendedSrq>>();
  const auto made = session.Ask(channel::CreateSrq{setup, CookieOf(*proxy)});
  if (made.error != 0) return Null(made.error);
  attr.max_wr = made.value.view.depth;
  attr.max_sge = made.value.view.max_sges;
  ExtendedSrq& raw = Keep(std::move(proxy), pd->context).raw;
  raw.srq.context = pd->context;
  raw.srq.srq_context = srq_context;
  raw.srq.pd = pd;
  raw.srq.handle = static_cast<uint32_t>(made.value.handle);
  raw.number = setup.xrcd != sim::XrcdHandle{} ? made.value.view.number : 0;
  return &raw.srq;
}

ibv_srq* CreateSrqEx(ibv_context* /*context*/, ibv_srq_init_attr_ex* init) {
  const auto gives = [&](uint32_t bit) { return (init->comp_mask & bit) != 0; };
  const ibv_srq_type type = gives(IBV_SRQ_INIT_ATTR_TYPE) ? init->srq_type : IBV_SRQT_BASIC;
  if (type != IBV_SRQT_BASIC && type != IBV_SRQT_XRC) return Null(EOPNOTSUPP);
  if (!gives(IBV_SRQ_INIT_ATTR_PD)) return Null(EINVAL);
  sim::SrqSetup setup;
  if (type == IBV_SRQT_XRC) {
    if (!gives(IBV_SRQ_INIT_ATTR_XRCD) || !gives(IBV_SRQ_INIT_ATTR_CQ) || init->xrcd == nullptr)
      return Null(EINVAL);
    setup.xrcd = HandleIn(init->xrcd);
    setup.cq = HandleIn<sim::CqHandle>(init->cq);
  }
  return CreateSrq(init->pd, setup, init->srq_context, init->attr);
}

int GetSrqNumber(ibv_srq* srq, uint32_t* number) {
  *number = reinterpret_cast<ExtendedSrq*>(srq)->number;
  return Errno(*number != 0 ? 0 : EOPNOTSUPP);
}

}  // namespace

void AddSrqOperations(verbs_context& verbs) {
  verbs.create_srq_ex = CreateSrqEx;
  verbs.get_srq_num = GetSrqNumber;
}

extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* init) {
  return CreateSrq(pd, {}, init->srq_context, init->attr);
}

int ibv_destroy_srq(ibv_srq* srq) { return Destroy<sim::SrqHandle>(srq); }

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
  if ((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0) return Errno(EINVAL);
  channel::ModifySrq call{HandleIn<sim::SrqHandle>(srq)};
  if ((mask & IBV_SRQ_MAX_WR) != 0) call.depth = attr->max_wr;
  if ((mask & IBV_SRQ_LIMIT) != 0) call.limit = attr->srq_limit;
  Session session;
  return Errno(session.Ask(call).error);
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* attr) {
  Session session;
  const auto queried = session.Ask(channel::ModifySrq{HandleIn<sim::SrqHandle>(srq)});
  if (queried.error == 0)
    *attr = {queried.value.depth, queried.value.max_sges, queried.value.limit};
  return Errno(queried.error);
}

}  // extern "C"

}  // namespace simverbs::preload
