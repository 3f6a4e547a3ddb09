// The ibv_wr_* calls. They fill a list under the QP's own mutex, from ibv_wr_start on;
// ibv_wr_complete posts all of it or none.
#include <endian.h>

#include "verbs/entry_points.h"

namespace simverbs::preload {
namespace {

SendList& Batch(ibv_qp_ex* qp) { return *reinterpret_cast<ExtendedQp*>(qp)->batch; }

channel::SendWr& Begin(ibv_qp_ex* qp, ibv_wr_opcode opcode, uint32_t rkey = 0,
                       uint64_t address = 0) {
  channel::SendWr& request = Batch(qp).Add(qp->wr_id, opcode, qp->wr_flags);
  request.rkey = rkey;
  request.remote_address = address;
  return request;
}

void AbortBatch(ibv_qp_ex* qp) {
  Batch(qp).Clear();
  pthread_mutex_unlock(&qp->qp_base.mutex);
}

int PostBatch(ibv_qp_ex* raw) {
  Session session;
  auto* proxy = Find<QpProxy>(raw);
  if (proxy == nullptr) return EINVAL;
  for (const channel::SendWr& request : proxy->batch.requests()) {
    if ((*proxy->builder_operations >> static_cast<int>(request.opcode) & 1) != 0) continue;
    return session.Report(
        DeviceOf(raw->qp_base.context).index, sim::MisuseKind::kBadCall,
        "an ibv_wr_* call builds a request that the QP's send_ops_flags leave out", EOPNOTSUPP);
  }
  return PostSends(session, &raw->qp_base, proxy->batch, true).error;
}

void AddOperations(ibv_qp_ex& ex) {
  ex.wr_send = [](ibv_qp_ex* qp) { Begin(qp, IBV_WR_SEND); };
  ex.wr_send_imm = [](ibv_qp_ex* qp, __be32 data) {
    Begin(qp, IBV_WR_SEND_WITH_IMM).immediate = be32toh(data);
  };
  ex.wr_send_inv = [](ibv_qp_ex* qp, uint32_t key) { Begin(qp, IBV_WR_SEND_WITH_INV, key); };
  ex.wr_local_inv = [](ibv_qp_ex* qp, uint32_t key) { Begin(qp, IBV_WR_LOCAL_INV, key); };
  ex.wr_rdma_read = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
    Begin(qp, IBV_WR_RDMA_READ, key, address);
  };
  ex.wr_rdma_write = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
    Begin(qp, IBV_WR_RDMA_WRITE, key, address);
  };
  ex.wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, __be32 data) {
    Begin(qp, IBV_WR_RDMA_WRITE_WITH_IMM, key, address).immediate = be32toh(data);
  };
  ex.wr_atomic_fetch_add = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t add) {
    Begin(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, key, address).compare_or_add = add;
  };
  ex.wr_atomic_cmp_swp = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t compare,
                            uint64_t swap) {
    channel::SendWr& request = Begin(qp, IBV_WR_ATOMIC_CMP_AND_SWP, key, address);
    request.compare_or_add = compare;
    request.swap = swap;
  };
  ex.wr_bind_mw = [](ibv_qp_ex* qp, ibv_mw* window, uint32_t key, const ibv_mw_bind_info* info) {
    Begin(qp, IBV_WR_BIND_MW);
    Batch(qp).SetBinding(window, key, *info);
  };
  // No QP here can be made with these, so the batch is refused.
  ex.wr_send_tso = [](ibv_qp_ex* qp, void*, uint16_t, uint16_t) { Begin(qp, IBV_WR_TSO); };
  ex.wr_atomic_write = [](ibv_qp_ex* qp, uint32_t, uint64_t, const void*) {
    Begin(qp, IBV_WR_ATOMIC_WRITE);
  };
}

void AddSetters(ibv_qp_ex& ex) {
  ex.wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* address, uint32_t qp_num, uint32_t qkey) {
    Batch(qp).SetDestination(address, qp_num, qkey);
  };
  ex.wr_set_xrc_srqn = [](ibv_qp_ex* qp, uint32_t number) { Batch(qp).SetRemoteSrq(number); };
  ex.wr_set_sge_list = [](ibv_qp_ex* qp, size_t count, const ibv_sge* sges) {
    Batch(qp).SetSges(sges, count);
  };
  ex.wr_set_sge = [](ibv_qp_ex* qp, uint32_t lkey, uint64_t address, uint32_t length) {
    const ibv_sge sge{address, length, lkey};
    Batch(qp).SetSges(&sge, 1);
  };
  ex.wr_set_inline_data = [](ibv_qp_ex* qp, void* data, size_t bytes) {
    Batch(qp).AppendInline(data, bytes);
  };
  ex.wr_set_inline_data_list = [](ibv_qp_ex* qp, size_t count, const ibv_data_buf* buffers) {
    for (const ibv_data_buf& buffer : std::span(buffers, count))
      Batch(qp).AppendInline(buffer.addr, buffer.length);
  };
}

}  // namespace

void AddBuilderCalls(ibv_qp_ex& qp) {
  qp.wr_start = [](ibv_qp_ex* started) { pthread_mutex_lock(&started->qp_base.mutex); };
  qp.wr_abort = AbortBatch;
  qp.wr_complete = [](ibv_qp_ex* completed) {
    const int error = PostBatch(completed);
    AbortBatch(completed);
    return Errno(error);
  };
  AddOperations(qp);
  AddSetters(qp);
}

}  // namespace simverbs::preload
