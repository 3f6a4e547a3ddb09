#include "backend_sim/preload/send_list.h"

#include <endian.h>

#include <algorithm>

namespace simverbs::preload {
namespace {

// Above what any queue pair takes: the core refuses such a request, and the rest is never read.
constexpr size_t kSgesCopied = 64;
constexpr size_t kInlineBytesCopied = 4096;

template <typename Ref, typename Raw>
Ref RefOf(const Raw* raw) {
  return static_cast<Ref>(raw != nullptr ? raw->handle : 0);
}

}  // namespace

void SendList::Clear() {
  requests_.clear();
  parts_.clear();
}

SendRequest& SendList::Add(uint64_t id, ibv_wr_opcode opcode, unsigned flags) {
  parts_.emplace_back();
  return requests_.emplace_back(SendRequest{
      .id = id,
      .opcode = static_cast<Opcode>(opcode),
      .flags = static_cast<SendFlags>(flags &
                                      (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED))});
}

void SendList::SignalAll() {
  for (SendRequest& request : requests_) request.flags = request.flags | SendFlags::kSignaled;
}

void SendList::SetSges(const ibv_sge* sges, size_t count) {
  if (requests_.empty()) return;
  std::vector<Sge>& copy = parts_.back().sges;
  copy.assign(std::min(count, kSgesCopied), {});
  for (size_t i = 0; count < kSgesCopied && sges != nullptr && i < count; ++i)
    copy[i] = {sges[i].addr, sges[i].length, sges[i].lkey};
  requests_.back().sges = copy;
}

void SendList::AppendInline(const void* data, size_t bytes) {
  if (requests_.empty()) return;
  std::vector<std::byte>& copy = parts_.back().inline_data;
  if (bytes < kInlineBytesCopied - copy.size()) {
    copy.insert(copy.end(), static_cast<const std::byte*>(data),
                static_cast<const std::byte*>(data) + bytes);
  } else {
    copy.resize(kInlineBytesCopied);
  }
  requests_.back().inline_data = copy;
  requests_.back().flags = requests_.back().flags | SendFlags::kInline;
}

void SendList::SetBinding(const ibv_mw* window, uint32_t key, const ibv_mw_bind_info& info) {
  if (requests_.empty()) return;
  parts_.back().binding = {RefOf<WindowRef>(window), RefOf<RegionRef>(info.mr), info.addr,
                           info.length, static_cast<Access>(info.mw_access_flags)};
  requests_.back().binding = &parts_.back().binding;
  requests_.back().rkey = key;
}

void SendList::SetDestination(const ibv_ah* address, uint32_t qp_num, uint32_t qkey) {
  if (requests_.empty()) return;
  parts_.back().destination = {RefOf<AddressRef>(address), qp_num, qkey};
  requests_.back().destination = &parts_.back().destination;
}

void SendList::Add(const ibv_send_wr& wr, bool datagram, uint32_t max_sges) {
  SendRequest& request = Add(wr.wr_id, wr.opcode, wr.send_flags);
  request.immediate = be32toh(wr.imm_data);
  if (datagram) {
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
    request.swap = wr.wr.atomic.swap;
  } else {
    request.remote_address = wr.wr.rdma.remote_addr;
    request.rkey = wr.wr.rdma.rkey;
  }
  const auto count = static_cast<uint32_t>(wr.num_sge);
  if ((wr.send_flags & IBV_SEND_INLINE) == 0 || count > max_sges) return SetSges(wr.sg_list, count);
  for (const ibv_sge& sge : std::span(wr.sg_list, count))
    AppendInline(reinterpret_cast<const void*>(sge.addr), sge.length);
}

}  // namespace simverbs::preload
