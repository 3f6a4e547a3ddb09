// Programs with one mistake each, and their correct twins. test_misuses.py runs them one at a time.
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#include <thread>
#include <utility>

#include "fixture.h"

namespace simverbs::preload {
namespace {

[[gnu::noinline]] ibv_qp* MakeQp(const Side& side) {
  ibv_qp_init_attr init{};
  init.send_cq = init.recv_cq = side.cq;
  init.cap = {1, 1, 1, 1, 0};
  init.qp_type = IBV_QPT_RC;
  return ibv_create_qp(side.pd, &init);
}

[[gnu::noinline]] void LeakInOnePlace(const Side& side) {
  for (int i = 0; i < 2; ++i) ASSERT_NE(ibv_alloc_pd(side.context), nullptr);
  ASSERT_NE(ibv_create_comp_channel(side.context), nullptr);
}

[[gnu::noinline]] void LeakInAnother(const Side& side) {
  ASSERT_NE(ibv_alloc_pd(side.context), nullptr);
  ASSERT_NE(ibv_create_comp_channel(side.context), nullptr);
}

TEST(Leak, OfAQpThatWasUsedElsewhere) {
  static const Side* const side = new Side(0);
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_RESET;
  ASSERT_EQ(ibv_modify_qp(MakeQp(*side), &attr, IBV_QP_STATE), 0);
}

TEST(Leak, FromTwoFunctions) {
  const Side side(0);
  LeakInOnePlace(side);
  LeakInAnother(side);
}

[[gnu::noinline]] rdma_cm_id* MakeId() {
  rdma_cm_id* id = nullptr;
  EXPECT_EQ(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP), 0);
  return id;
}

TEST(Leak, OfAnIdWithNoAddress) { MakeId(); }

TEST(Leak, OfAnIdThatWasBoundElsewhere) {
  sockaddr_in any{};
  any.sin_family = AF_INET;
  ASSERT_EQ(rdma_bind_addr(MakeId(), reinterpret_cast<sockaddr*>(&any)), 0);
}

using Reuse = Pair;

TEST_F(Reuse, OfOneLateSend) {
  for (int i = 0; i < 100; ++i) {
    ASSERT_EQ(Write(), 0);
    if (i == 90) ++a.memory[7];
    ASSERT_EQ(a.NextStatus(), IBV_WC_SUCCESS);
  }
}

TEST_F(Reuse, AfterEachCompletion) {
  for (int i = 0; i < 100; ++i) {
    ASSERT_EQ(Write(), 0);
    ASSERT_EQ(a.NextStatus(), IBV_WC_SUCCESS);
    ++a.memory[7];
  }
}

using Stale = Pair;

TEST_F(Stale, AfterManyOtherLosses) {
  constexpr size_t kPage = 4096;
  constexpr size_t kPages = 1100;
  auto* pages = static_cast<char*>(
      mmap(nullptr, kPages * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ibv_mr* region = ibv_reg_mr(b.pd, pages, kPages * kPage, kEveryAccess);
  for (size_t i = 0; i < kPages; ++i) ASSERT_EQ(munmap(pages + i * kPage, kPage), 0);
  ASSERT_EQ(a.Post(IBV_WR_RDMA_WRITE, pages + (kPages - 1) * kPage, region->rkey), 0);
  EXPECT_EQ(a.NextStatus(), IBV_WC_SUCCESS);
  ibv_dereg_mr(region);
}

class Unacknowledged : public Pair {
 protected:
  void ReadACqEvent() {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    ASSERT_EQ(ibv_req_notify_cq(a.cq, 0), 0);
    ASSERT_EQ(Write(), 0);
    ASSERT_EQ(ibv_get_cq_event(a.channel, &cq, &context), 0);
    ASSERT_EQ(ibv_destroy_qp(std::exchange(a.qp, nullptr)), 0);
  }

  void ReadAQpEvent() {
    ASSERT_EQ(a.Post(IBV_WR_RDMA_WRITE, b.memory.data(), 0), 0);
    ASSERT_EQ(ibv_get_async_event(b.context, &event), 0);
  }

  ibv_async_event event{};
};

TEST_F(Unacknowledged, CqEvent) { ReadACqEvent(); }

TEST_F(Unacknowledged, QpEvent) { ReadAQpEvent(); }

TEST_F(Unacknowledged, UntilAnotherThreadDoesIt) {
  ReadACqEvent();
  ibv_cq* cq = std::exchange(a.cq, nullptr);
  std::thread late([&] {
    std::this_thread::sleep_for(std::chrono::seconds(5));
    ibv_ack_cq_events(cq, 1);
  });
  EXPECT_EQ(ibv_destroy_cq(cq), 0);
  late.join();
}

using Acknowledged = Unacknowledged;

TEST_F(Acknowledged, Twice) {
  ReadAQpEvent();
  ibv_ack_async_event(&event);
  ibv_ack_async_event(&event);
}

}  // namespace
}  // namespace simverbs::preload
