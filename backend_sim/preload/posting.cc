// ibv_post_send, ibv_post_recv, ibv_post_srq_recv and ibv_bind_mw.
#include "backend_sim/core/verbs.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

// Points `bad` at the first request that was not taken, if there is one.
template <typename Wr>
int Conclude(Wr* wr, PostResult result, Wr** bad) {
  for (size_t i = 0; i < result.posted; ++i) wr = wr->next;
  if (wr == nullptr) return Errno(result.error);
  if (bad != nullptr) *bad = wr;
  return Errno(result.ok() ? ENOMEM : result.error);
}

int PostSends(ibv_qp* raw, ibv_send_wr* first, ibv_send_wr** bad) {
  Guard guard;
  sim::Qp* qp = guard.FindAwake(raw);
  if (qp == nullptr) return Conclude(first, {0, EINVAL}, bad);
  SendList list;
  for (const ibv_send_wr* wr = first; wr != nullptr && list.size() < SendList::kMaxRequests;
       wr = wr->next)
    list.Add(*wr, qp->type == QpType::kDatagram, qp->capacity.send_sges);
  if (As<QpProxy>(*qp).signal_all) list.SignalAll();
  return Conclude(first, PostSend(guard.core(), *qp, list.requests()), bad);
}

template <typename Raw>
int PostReceives(Raw* raw, ibv_recv_wr* first, ibv_recv_wr** bad) {
  Guard guard;
  auto* queue = guard.FindAwake(raw);
  if (queue == nullptr) return Conclude(first, {0, EINVAL}, bad);
  std::vector<ReceiveRequest> requests;
  // The core checks the count before it reads an SGE.
  for (const ibv_recv_wr* wr = first; wr != nullptr && requests.size() < SendList::kMaxRequests;
       wr = wr->next)
    requests.push_back(
        {wr->wr_id,
         {reinterpret_cast<const Sge*>(wr->sg_list), static_cast<uint32_t>(wr->num_sge)}});
  return Conclude(first, PostReceive(guard.core(), *queue, requests), bad);
}

int BindType1(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind) {
  ibv_send_wr wr{};
  wr.wr_id = bind->wr_id;
  wr.opcode = IBV_WR_BIND_MW;
  wr.send_flags = bind->send_flags;
  wr.bind_mw = {window, NextKey(window->rkey), bind->bind_info};
  if ((bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED) != 0) return Errno(EINVAL);
  const int error = PostSends(qp, &wr, nullptr);
  if (error == 0) window->rkey = wr.bind_mw.rkey;
  return error;
}

}  // namespace

void AddPostOperations(verbs_context& verbs) {
  ibv_context_ops& ops = verbs.context.ops;
  ops.post_send = PostSends;
  ops.post_recv = PostReceives<ibv_qp>;
  ops.post_srq_recv = PostReceives<ibv_srq>;
  ops.bind_mw = BindType1;
}

}  // namespace simverbs::preload
