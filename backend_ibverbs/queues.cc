#include "queues.h"

#include <endian.h>

#include <algorithm>
#include <bit>

#include "results.h"
#include "simverbs/ibv_structs/convert.h"

namespace simverbs::ibverbs {
namespace {

// Requests and completions are converted on the stack, this many at a time.
constexpr size_t kChain = 16;
constexpr unsigned kEventsPerAck = 1024;

ibv_sge* SgeList(std::span<const Sge> sges) {
  return reinterpret_cast<ibv_sge*>(const_cast<Sge*>(sges.data()));
}

// A provider that fails without naming a request has taken none that we can count on.
template <typename Wr>
PostResult Refused(size_t before, const Wr* chain, const Wr* bad, int result) {
  return {before + (bad != nullptr ? static_cast<size_t>(bad - chain) : 0), ReturnedErrno(result)};
}

template <typename PostChain>
PostResult PostReceives(std::span<const ReceiveRequest> requests, PostChain post) {
  for (size_t done = 0; done < requests.size(); done += kChain) {
    ibv_recv_wr chain[kChain];
    const size_t count = std::min(kChain, requests.size() - done);
    for (size_t i = 0; i < count; ++i) {
      const ReceiveRequest& request = requests[done + i];
      chain[i] = {request.id, i + 1 < count ? &chain[i + 1] : nullptr, SgeList(request.sges),
                  static_cast<int>(request.sges.size())};
    }
    ibv_recv_wr* bad = nullptr;
    if (const int result = post(chain, &bad)) return Refused(done, chain, bad, result);
  }
  return {requests.size(), 0};
}

// Sets only the members that the opcode uses: zeroing all 128 bytes costs as much as the rest.
[[gnu::always_inline]] inline void FillSend(const SendRequest& request, ibv_send_wr& wr,
                                            ibv_sge& inline_sge) {
  wr.wr_id = request.id;
  wr.next = &wr + 1;
  wr.sg_list = SgeList(request.sges);
  wr.num_sge = static_cast<int>(request.sges.size());
  wr.opcode = static_cast<ibv_wr_opcode>(request.opcode);
  wr.send_flags = static_cast<unsigned>(request.flags);
  if (Has(request.flags, SendFlags::kInline)) {
    inline_sge = {reinterpret_cast<uintptr_t>(request.inline_data.data()),
                  static_cast<uint32_t>(std::min<size_t>(request.inline_data.size(), INT32_MAX)),
                  0};
    wr.sg_list = &inline_sge;
    wr.num_sge = request.inline_data.empty() ? 0 : 1;
  }
  const bool invalidates =
      request.opcode == Opcode::kLocalInvalidate || request.opcode == Opcode::kSendWithInvalidate;
  wr.imm_data = invalidates ? request.rkey : htobe32(request.immediate);
  if (const Destination* to = request.destination) {
    wr.wr.ud = {Unref<ibv_ah>(to->address), to->qp_num, to->qkey};
  } else if (request.opcode == Opcode::kCompareSwap || request.opcode == Opcode::kFetchAdd) {
    wr.wr.atomic = {request.remote_address, request.compare_or_add, request.swap, request.rkey};
  } else {
    wr.wr.rdma = {request.remote_address, request.rkey};
  }
}

void Convert(const ibv_wc& wc, unsigned invalidated_bits, Completion& out) {
  out.id = wc.wr_id;
  out.status = static_cast<CompletionStatus>(wc.status);
  out.opcode = static_cast<CompletionOpcode>(wc.opcode);
  out.vendor_error = wc.vendor_err;
  out.length = wc.byte_len;
  out.immediate = be32toh(wc.imm_data);
  out.invalidated_rkey = wc.invalidated_rkey;
  out.qp_num = wc.qp_num;
  out.source_qp = wc.src_qp;
  out.flags =
      static_cast<CompletionFlags>((wc.wc_flags & (IBV_WC_GRH | IBV_WC_WITH_IMM)) |
                                   ((wc.wc_flags & invalidated_bits) != 0 ? IBV_WC_WITH_INV : 0));
  out.source_lid = wc.slid;
  out.service_level = wc.sl;
  out.posted_length = HasLength(out.opcode) ? std::nullopt : std::optional(kUnknownLength);
}

}  // namespace

IbvCq::IbvCq(ibv_cq* cq, bool has_kernel_flags, DeviceUse use)
    : cq_(cq),
      invalidated_bits_(IBV_WC_WITH_INV | (has_kernel_flags ? IBV_WC_IP_CSUM_OK : 0)),
      route_(cq, *this, std::move(use)) {
  cq->cq_context = static_cast<EventSource*>(this);
}

IbvCq::~IbvCq() {
  // The destroy blocks until every event has been acknowledged. It fails if a QP is left.
  ibv_ack_cq_events(cq_, unacknowledged_);
  cq_->cq_context = nullptr;
  ibv_destroy_cq(cq_);
}

void IbvCq::OnChannelEvent() {
  if (++unacknowledged_ == kEventsPerAck) ibv_ack_cq_events(cq_, std::exchange(unacknowledged_, 0));
  DeliverNotification();
}

size_t IbvCq::Poll(std::span<Completion> out) {
  if (out.size() > kChain) return PollMany(out);
  ibv_wc batch[kChain];
  const int count = ibv_poll_cq(cq_, static_cast<int>(out.size()), batch);
  if (count <= 0) return count == 0 ? 0 : Fail();
  for (int i = 0; i < count; ++i) Convert(batch[i], invalidated_bits_, out[i]);
  return static_cast<size_t>(count);
}

[[gnu::noinline]] size_t IbvCq::PollMany(std::span<Completion> out) {
  size_t total = 0;
  for (size_t count = kChain; count == kChain && total < out.size(); total += count)
    count = Poll(out.subspan(total, std::min(kChain, out.size() - total)));
  return total;
}

[[gnu::cold, gnu::noinline]] size_t IbvCq::Fail() {
  if (!std::exchange(failed_, true)) Deliver(AsyncEvent::kCqError);
  return 0;
}

absl::Status IbvCq::Arm(Notify notify) {
  // Soft-RoCE would agree, and the caller would then wait for ever.
  if (cq_->channel == nullptr)
    return ErrnoStatus(EINVAL, "ibv_req_notify_cq on a CQ that has no completion channel");
  return FromErrno(ibv_req_notify_cq(cq_, notify == Notify::kSolicited ? 1 : 0),
                   "ibv_req_notify_cq");
}

PostResult IbvSrq::PostReceive(std::span<const ReceiveRequest> requests) {
  return PostReceives(requests, [this](ibv_recv_wr* chain, ibv_recv_wr** bad) {
    return ibv_post_srq_recv(srq_, chain, bad);
  });
}

absl::Status IbvSrq::ArmLimit(uint32_t limit) {
  ibv_srq_attr attr{0, 0, limit};
  return FromErrno(ibv_modify_srq(srq_, &attr, IBV_SRQ_LIMIT), "ibv_modify_srq");
}

absl::StatusOr<uint32_t> IbvSrq::QueryLimit() {
  ibv_srq_attr attr{};
  SIMVERBS_RETURN_IF_ERROR(FromErrno(ibv_query_srq(srq_, &attr), "ibv_query_srq"));
  return attr.srq_limit;
}

IbvQp::IbvQp(ibv_qp* qp, const ibv_qp_cap& cap, std::function<void()> destroy, DeviceUse use)
    : qp_(qp),
      capacity_(FromIbv(cap)),
      destroy_(std::move(destroy)),
      route_(qp, *this, std::move(use)) {}

IbvQp::~IbvQp() {
  for (const auto& [group, lid] : groups_) {
    const auto gid = std::bit_cast<ibv_gid>(group);
    ibv_detach_mcast(qp_, &gid, lid);
  }
  if (destroy_) {
    destroy_();
  } else {
    ibv_destroy_qp(qp_);
  }
}

absl::Status IbvQp::AttachMulticast(const Gid& group, uint16_t lid) {
  const auto gid = std::bit_cast<ibv_gid>(group);
  SIMVERBS_RETURN_IF_ERROR(FromErrno(ibv_attach_mcast(qp_, &gid, lid), "ibv_attach_mcast"));
  groups_.emplace(group, lid);
  return absl::OkStatus();
}

absl::Status IbvQp::DetachMulticast(const Gid& group, uint16_t lid) {
  const auto gid = std::bit_cast<ibv_gid>(group);
  SIMVERBS_RETURN_IF_ERROR(FromErrno(ibv_detach_mcast(qp_, &gid, lid), "ibv_detach_mcast"));
  groups_.erase({group, lid});
  return absl::OkStatus();
}

int IbvQp::PostBind(const SendRequest& request) {
  if (request.binding == nullptr) return EINVAL;
  const Binding& binding = *request.binding;
  auto* window = Unref<ibv_mw>(binding.window);
  if (window == nullptr) return EINVAL;
  const ibv_mw_bind_info info{Unref<ibv_mr>(binding.region), binding.address, binding.length,
                              static_cast<unsigned>(binding.access)};
  const uint32_t key = (window->rkey & ~0xffU) | (request.rkey & 0xff);
  if (window->type == IBV_MW_TYPE_1) {
    // ibv_bind_mw chooses the key itself, by adding 1; Soft-RoCE also looks the window up by the
    // last one. So only that successor can be had.
    if (key != NextKey(window->rkey)) return EINVAL;
    ibv_mw_bind bind{request.id, static_cast<unsigned>(request.flags), info};
    return ReturnedErrno(ibv_bind_mw(qp_, window, &bind));
  }
  ibv_send_wr wr{};
  wr.wr_id = request.id;
  wr.opcode = IBV_WR_BIND_MW;
  wr.send_flags = static_cast<unsigned>(request.flags);
  wr.bind_mw = {window, key, info};
  ibv_send_wr* bad = nullptr;
  const int error = ReturnedErrno(ibv_post_send(qp_, &wr, &bad));
  if (error == 0) window->rkey = key;  // The next bind fails unless the caller does this.
  return error;
}

// One request on an RC queue pair is the common case, and needs none of a chain's bookkeeping.
PostResult IbvQp::PostSend(std::span<const SendRequest> requests) {
  if (requests.size() != 1 || requests[0].opcode == Opcode::kBindWindow ||
      qp_->qp_type == IBV_QPT_UD)
    return PostChains(requests);
  ibv_send_wr wr;
  ibv_sge inline_sge;
  FillSend(requests[0], wr, inline_sge);
  wr.next = nullptr;
  ibv_send_wr* bad = nullptr;
  const int result = ibv_post_send(qp_, &wr, &bad);
  return result == 0 ? PostResult{1, 0} : PostResult{0, ReturnedErrno(result)};
}

[[gnu::noinline]] PostResult IbvQp::PostChains(std::span<const SendRequest> requests) {
  const bool datagram = qp_->qp_type == IBV_QPT_UD;
  size_t done = 0;
  while (done < requests.size()) {
    ibv_send_wr chain[kChain];
    ibv_sge inline_sges[kChain];
    size_t count = 0;
    for (; count < kChain && done + count < requests.size(); ++count) {
      const SendRequest& request = requests[done + count];
      // Providers follow a UD request's address handle without looking.
      if (request.opcode == Opcode::kBindWindow ||
          (datagram &&
           (request.destination == nullptr || request.destination->address == AddressRef{})))
        break;
      FillSend(request, chain[count], inline_sges[count]);
    }
    if (count == 0) {
      if (const int error = datagram ? EINVAL : PostBind(requests[done])) return {done, error};
      ++done;
      continue;
    }
    chain[count - 1].next = nullptr;
    ibv_send_wr* bad = nullptr;
    if (const int result = ibv_post_send(qp_, chain, &bad))
      return Refused(done, chain, bad, result);
    done += count;
  }
  return {done, 0};
}

PostResult IbvQp::PostReceive(std::span<const ReceiveRequest> requests) {
  // siw's provider would write to a queue that it never made.
  if (has_srq()) return {0, EINVAL};
  return PostReceives(requests, [this](ibv_recv_wr* chain, ibv_recv_wr** bad) {
    return ibv_post_recv(qp_, chain, bad);
  });
}

absl::Status IbvQp::Modify(const QpAttributes& change) {
  ibv_qp_attr attr{};
  const int mask = ToIbv(change, attr);
  return FromErrno(ibv_modify_qp(qp_, &attr, mask), "ibv_modify_qp");
}

absl::StatusOr<QpAttributes> IbvQp::Query() {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  SIMVERBS_RETURN_IF_ERROR(
      FromErrno(ibv_query_qp(qp_, &attr, kKnownQpMask, &init), "ibv_query_qp"));
  return FromIbv(attr, kKnownQpMask);
}

absl::StatusOr<ibv_qp_init_attr> InitAttributes(const QpOptions& options) {
  if (options.send_cq == nullptr) return ErrnoStatus(EINVAL, "a QP without a CQ");
  ibv_qp_init_attr init{};
  init.send_cq = static_cast<IbvCq*>(options.send_cq)->raw();
  init.recv_cq =
      options.receive_cq != nullptr ? static_cast<IbvCq*>(options.receive_cq)->raw() : init.send_cq;
  init.srq = options.srq != nullptr ? static_cast<IbvSrq*>(options.srq)->raw() : nullptr;
  init.cap = ToIbv(options.capacity);
  init.qp_type = static_cast<ibv_qp_type>(options.type);
  return init;
}

}  // namespace simverbs::ibverbs
