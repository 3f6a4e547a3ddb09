// Programs with one mistake each, and their correct twins. test_misuses.py runs them one at a time.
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

}  // namespace
}  // namespace simverbs::preload
