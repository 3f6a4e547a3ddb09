#include "verbs/send_list.h"

#include <endian.h>

#include <algorithm>
#include <span>
#include <vector>

#include "verbs/gpu_memory.h"

namespace simverbs::preload {
namespace {

// Above what any queue pair takes: the server refuses such a request, and the rest is never read.
constexpr size_t kSgesCopied = 64;
constexpr size_t kInlineBytesCopied = 1200;

template <typename Ref, typename Raw>
Ref RefOf(const Raw* raw) {
  return static_cast<Ref>(raw != nullptr ? raw->handle : 0);
}

}  // namespace

std::vector<Sge> CopySges(const ibv_sge* sges, size_t count) {
  std::vector<Sge> copy(std::min(count, kSgesCopied));
  if (count >= kSgesCopied || sges == nullptr) return copy;
  for (size_t i = 0; i < count; ++i) copy[i] = {sges[i].addr, sges[i].length, sges[i].lkey};
  return copy;
}

channel::SendWr& SendList::Add(uint64_t id, ibv_wr_opcode opcode, unsigned flags) {
  return requests_.emplace_back(channel::SendWr{
      .id = id,
      .opcode = static_cast<Opcode>(opcode),
      .flags = static_cast<SendFlags>(flags &
                                      (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED))});
}

void SendList::SetSges(const ibv_sge* sges, size_t count) {
  if (!requests_.empty()) requests_.back().sges = CopySges(sges, count);
}

void SendList::AppendInline(const void* data, size_t bytes) {
  if (requests_.empty()) return;
  channel::SendWr& request = requests_.back();
  request.flags = request.flags | SendFlags::kInline;
  if (bytes != 0 && IsGpuAddress(reinterpret_cast<uintptr_t>(data))) {
    has_inline_from_gpu_ = true;
  } else if (bytes >= kInlineBytesCopied - request.inline_data.size()) {
    request.inline_data.resize(kInlineBytesCopied);
  } else if (bytes != 0) {
    request.inline_data.append(static_cast<const char*>(data), bytes);
  }
}

void SendList::SetBinding(const ibv_mw* window, uint32_t key, const ibv_mw_bind_info& info) {
  if (requests_.empty()) return;
  requests_.back().binding = Binding{RefOf<WindowRef>(window), RefOf<RegionRef>(info.mr), info.addr,
                                     info.length, static_cast<Access>(info.mw_access_flags)};
  requests_.back().rkey = key;
}

void SendList::SetDestination(const ibv_ah* address, uint32_t qp_num, uint32_t qkey) {
  if (!requests_.empty())
    requests_.back().destination = Destination{RefOf<AddressRef>(address), qp_num, qkey};
}

void SendList::SetRemoteSrq(uint32_t number) {
  if (!requests_.empty()) requests_.back().remote_srq = number;
}

// Only the members that the opcode uses are read, because programs leave the others unset.
void SendList::Add(const ibv_send_wr& wr, ibv_qp_type type, uint32_t max_sges) {
  channel::SendWr& request = Add(wr.wr_id, wr.opcode, wr.send_flags);
  if (wr.opcode == IBV_WR_SEND_WITH_IMM || wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
    request.immediate = be32toh(wr.imm_data);
  if (type == IBV_QPT_XRC_SEND) request.remote_srq = wr.qp_type.xrc.remote_srqn;
  if (type == IBV_QPT_UD) {
    SetDestination(wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey);
  } else if (wr.opcode == IBV_WR_BIND_MW) {
    return SetBinding(wr.bind_mw.mw, wr.bind_mw.rkey, wr.bind_mw.bind_info);
  } else if (wr.opcode == IBV_WR_LOCAL_INV || wr.opcode == IBV_WR_SEND_WITH_INV) {
    request.rkey = wr.invalidate_rkey;
    if (wr.opcode == IBV_WR_LOCAL_INV) return;
  } else if (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    request.remote_address = wr.wr.atomic.remote_addr;
    request.rkey = wr.wr.atomic.rkey;
    request.compare_or_add = wr.wr.atomic.compare_add;
    if (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) request.swap = wr.wr.atomic.swap;
  } else if (wr.opcode != IBV_WR_SEND && wr.opcode != IBV_WR_SEND_WITH_IMM) {
    request.remote_address = wr.wr.rdma.remote_addr;
    request.rkey = wr.wr.rdma.rkey;
  }
  const auto count = static_cast<uint32_t>(wr.num_sge);
  if ((wr.send_flags & IBV_SEND_INLINE) == 0 || count > max_sges) return SetSges(wr.sg_list, count);
  for (const ibv_sge& sge : std::span(wr.sg_list, count))
    AppendInline(reinterpret_cast<const void*>(sge.addr), sge.length);
}

}  // namespace simverbs::preload
