// What only a C caller can do to verbs objects. The conformance suite covers the rest.
#include <sys/mman.h>

#include "preload/fixture.h"

namespace simverbs::preload {
namespace {

using Objects = Pair;

TEST_F(Objects, ThatAreInUseCannotBeDestroyed) {
  EXPECT_EQ(ibv_destroy_cq(a.cq), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(a.pd), EBUSY);
  EXPECT_EQ(ibv_destroy_comp_channel(a.channel), EBUSY);
  ASSERT_EQ(Write(), 0);
  EXPECT_EQ(a.NextStatus(), IBV_WC_SUCCESS);
}

TEST_F(Objects, AreLookedUpByTheirHandles) {
  ibv_pd pd{a.context, ~0U};
  ibv_qp qp = *a.qp;
  qp.handle += 1 << 20;
  ibv_mw not_a_window{a.context, a.pd, 0, a.mr->handle, IBV_MW_TYPE_1};
  EXPECT_EQ(ibv_dealloc_pd(&pd), ENOENT);
  EXPECT_EQ(ibv_reg_mr(&pd, a.memory.data(), 8, 0), nullptr);
  EXPECT_EQ(ibv_destroy_qp(&qp), ENOENT);
  EXPECT_EQ(ibv_dealloc_mw(&not_a_window), ENOENT);
  EXPECT_EQ(ibv_dereg_mr(a.mr), 0);
  EXPECT_EQ(ibv_dereg_mr(std::exchange(a.mr, nullptr)), ENOENT);
}

TEST_F(Objects, OfAnotherContextAreRefused) {
  const Side other(0);
  ibv_qp_init_attr init{nullptr, other.cq, other.cq, nullptr, {1, 1, 1, 1, 0}, IBV_QPT_RC, 0};
  EXPECT_EQ(ibv_create_qp(a.pd, &init), nullptr);
  EXPECT_EQ(errno, EINVAL);
}

TEST_F(Objects, SayWhatIsNotModelled) {
  ibv_qp_init_attr init{nullptr, a.cq, a.cq, nullptr, {1, 1, 1, 1, 0}, IBV_QPT_RAW_PACKET, 0};
  EXPECT_EQ(ibv_create_qp(a.pd, &init), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);

  errno = 0;
  EXPECT_EQ(ibv_alloc_null_mr(a.pd), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
}

TEST_F(Objects, CannotRegisterMemoryThatIsNotThere) {
  constexpr size_t kPage = 4096;
  auto* pages =
      static_cast<char*>(mmap(nullptr, 2 * kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + kPage, kPage, PROT_NONE);
  EXPECT_NE(ibv_reg_mr(a.pd, pages, kPage, int{IBV_ACCESS_REMOTE_READ}), nullptr);
  EXPECT_EQ(ibv_reg_mr(a.pd, pages, kPage + 1, int{IBV_ACCESS_REMOTE_READ}), nullptr);
  EXPECT_EQ(errno, EFAULT);
  EXPECT_EQ(ibv_reg_mr(a.pd, pages, kPage, int{IBV_ACCESS_LOCAL_WRITE}), nullptr);
  EXPECT_EQ(errno, EFAULT);
  munmap(pages, 2 * kPage);
  EXPECT_EQ(ibv_reg_mr(a.pd, nullptr, kPage, 0), nullptr);
  EXPECT_EQ(errno, EFAULT);
}

TEST_F(Objects, SurviveMemoryThatGoesAwayAfterRegistration) {
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const ibv_mr* mr = ibv_reg_mr(b.pd, page, 4096, kEveryAccess);
  mprotect(page, 4096, PROT_NONE);
  ASSERT_EQ(a.Post(IBV_WR_RDMA_WRITE, page, mr->rkey), 0);
  EXPECT_EQ(a.NextStatus(), IBV_WC_REM_ACCESS_ERR);
  munmap(page, 4096);
}

TEST_F(Objects, AreReachedByTheIovaThatWasAskedFor) {
  const uintptr_t iova = 0x7000 + (reinterpret_cast<uintptr_t>(b.memory.data()) & 0xfff);
  const ibv_mr* mr = ibv_reg_mr_iova(b.pd, b.memory.data(), 64, iova, kEveryAccess);
  a.memory[0] = 'x';
  ASSERT_EQ(a.Post(IBV_WR_RDMA_WRITE, reinterpret_cast<void*>(iova + 5), mr->rkey), 0);
  EXPECT_EQ(a.NextStatus(), IBV_WC_SUCCESS);
  EXPECT_EQ(b.memory[5], 'x');
}

TEST_F(Objects, TakeAllOfABuiltBatchOrNone) {
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(a.qp);
  const auto write = [&](size_t count) {
    ibv_wr_start(qp);
    for (size_t i = 0; i < count; ++i) {
      char data = 'y';
      ibv_wr_rdma_write(qp, b.mr->rkey, reinterpret_cast<uintptr_t>(&b.memory[i]));
      ibv_wr_set_inline_data(qp, &data, 1);
    }
    return ibv_wr_complete(qp);
  };
  EXPECT_EQ(write(5), ENOMEM);
  EXPECT_EQ(write(1), 0);
  EXPECT_EQ(a.NextStatus(), IBV_WC_SUCCESS);
  EXPECT_STREQ(b.memory.data(), "y");
  ibv_wr_start(qp);
  ibv_wr_send(qp);
  EXPECT_EQ(ibv_wr_complete(qp), EOPNOTSUPP);
}

TEST_F(Objects, NameTheFirstRequestThatWasRefused) {
  std::array<ibv_recv_wr, 6> chain{};
  for (size_t i = 0; i + 1 < chain.size(); ++i) chain[i].next = &chain[i + 1];
  ibv_recv_wr* bad = nullptr;
  EXPECT_EQ(ibv_post_recv(a.qp, chain.data(), &bad), ENOMEM);
  EXPECT_EQ(bad, &chain[4]);
}

TEST_F(Objects, NeedNoPreparationForAFork) {
  EXPECT_EQ(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}

TEST_F(Objects, GiveTimestampsThatNeverGoBack) {
  ibv_cq_init_attr_ex cq_init{};
  cq_init.cqe = 4;
  cq_init.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
  ibv_cq_ex* cq = ibv_create_cq_ex(a.context, &cq_init);
  ibv_qp_init_attr init{};
  init.send_cq = init.recv_cq = ibv_cq_ex_to_cq(cq);
  init.cap = {4, 4, 1, 1, 0};
  init.qp_type = IBV_QPT_RC;
  init.sq_sig_all = 1;
  ibv_destroy_qp(std::exchange(a.qp, ibv_create_qp(a.pd, &init)));
  a.ConnectTo(a);
  uint64_t last = 0;
  for (int i = 0; i < 400; ++i) {
    for (int burst = 0; i % 4 == 0 && burst < 4; ++burst)
      ASSERT_EQ(a.Post(IBV_WR_RDMA_WRITE, &a.memory[64], a.mr->rkey), 0);
    ibv_poll_cq_attr poll{};
    ASSERT_TRUE(Eventually([&] { return ibv_start_poll(cq, &poll) == 0; }));
    const uint64_t time = ibv_wc_read_completion_wallclock_ns(cq);
    ibv_end_poll(cq);
    ASSERT_GE(time, last);
    last = time;
  }
  ibv_destroy_qp(std::exchange(a.qp, nullptr));
  ibv_destroy_cq(ibv_cq_ex_to_cq(cq));
}

TEST_F(Objects, SayWhenTheSendQueueHasDrained) {
  ASSERT_EQ(a.Post(IBV_WR_SEND), 0);
  ASSERT_FALSE(IsReadable(a.context->async_fd, 5));
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_SQD;
  attr.en_sqd_async_notify = 1;
  ASSERT_EQ(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
  EXPECT_FALSE(IsReadable(a.context->async_fd, 5)) << "the SEND still waits for a receive";
  ASSERT_EQ(b.Receive(), 0);
  ibv_async_event event{};
  ASSERT_EQ(ibv_get_async_event(a.context, &event), 0);
  EXPECT_EQ(event.event_type, IBV_EVENT_SQ_DRAINED);
  EXPECT_EQ(event.element.qp, a.qp);
  ibv_ack_async_event(&event);
}

}  // namespace
}  // namespace simverbs::preload
