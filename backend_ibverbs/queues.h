// The data path: completion queues, shared receive queues and queue pairs. Each owns its
// libibverbs object.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <functional>
#include <memory>
#include <set>
#include <utility>

#include "async_events.h"
#include "simverbs/queue_pair.h"

namespace simverbs::ibverbs {

// Each protection domain and queue holds a copy, which tells its device that it is still needed.
using DeviceUse = std::shared_ptr<EventInbox>;

class IbvCq final : public CompletionQueue {
 public:
  // Soft-RoCE hands over the kernel's completion flags unconverted, and the kernel's bit for an
  // invalidated key is the one that libibverbs calls IP_CSUM_OK.
  IbvCq(ibv_cq* cq, bool has_kernel_flags, DeviceUse use = {});
  ~IbvCq() override;

  ibv_cq* raw() const { return cq_; }
  // For each event that was read from the channel.
  void OnChannelEvent();

  uint32_t entries() const override { return static_cast<uint32_t>(cq_->cqe); }
  size_t Poll(std::span<Completion> out) override;
  absl::Status Arm(Notify notify) override;

 private:
  size_t PollMany(std::span<Completion> out);
  // Tells the owner that the provider cannot poll, and returns 0.
  size_t Fail();

  ibv_cq* cq_;
  unsigned invalidated_bits_;
  unsigned unacknowledged_ = 0;
  bool failed_ = false;
  EventRoute route_;
};

class IbvSrq final : public SharedReceiveQueue {
 public:
  IbvSrq(ibv_srq* srq, DeviceUse use) : srq_(srq), route_(srq, *this, std::move(use)) {}
  ~IbvSrq() override { ibv_destroy_srq(srq_); }

  ibv_srq* raw() const { return srq_; }

  PostResult PostReceive(std::span<const ReceiveRequest> requests) override;
  absl::Status ArmLimit(uint32_t limit) override;
  absl::StatusOr<uint32_t> QueryLimit() override;

 private:
  ibv_srq* srq_;
  EventRoute route_;
};

class IbvQp final : public QueuePair {
 public:
  // The connection that made a queue pair destroys it too, with `destroy`.
  IbvQp(ibv_qp* qp, const ibv_qp_cap& cap, std::function<void()> destroy, DeviceUse use = {});
  ~IbvQp() override;

  uint32_t number() const override { return qp_->qp_num; }
  QpCapacity capacity() const override { return capacity_; }
  bool has_srq() const override { return qp_->srq != nullptr; }
  bool PlacesInOrder(Opcode opcode) const override {
    return ibv_query_qp_data_in_order(qp_, static_cast<ibv_wr_opcode>(opcode), 0) == 1;
  }
  PostResult PostSend(std::span<const SendRequest> requests) override;
  PostResult PostReceive(std::span<const ReceiveRequest> requests) override;
  absl::Status Modify(const QpAttributes& change) override;
  absl::StatusOr<QpAttributes> Query() override;
  absl::Status AttachMulticast(const Gid& group, uint16_t lid) override;
  absl::Status DetachMulticast(const Gid& group, uint16_t lid) override;

 private:
  PostResult PostChains(std::span<const SendRequest> requests);
  int PostBind(const SendRequest& request);

  ibv_qp* qp_;
  QpCapacity capacity_;
  std::function<void()> destroy_;
  std::set<std::pair<Gid, uint16_t>> groups_;
  EventRoute route_;
};

// What ibv_create_qp and rdma_create_qp take. EINVAL without a CQ.
absl::StatusOr<ibv_qp_init_attr> InitAttributes(const QpOptions& options);

// The pointer that a ref holds.
template <typename T, typename Ref>
T* Unref(Ref ref) {
  return reinterpret_cast<T*>(static_cast<uintptr_t>(ref));
}

}  // namespace simverbs::ibverbs
