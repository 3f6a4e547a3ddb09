// Seven devices write a mebibyte each to an eighth, with plain libibverbs calls and no retries. Run
// them under simverbs-run --devices 8.
#include <deque>
#include <vector>

#include "fixture.h"

namespace simverbs::preload {
namespace {

constexpr uint32_t kBytes = 1 << 20;
constexpr uint8_t kRoceV2OverIpv4 = 1;

class Writer {
 public:
  explicit Writer(int device) : own_(device), sink_(7) {
    own_.ConnectTo(sink_, 1, 12, kRoceV2OverIpv4);
    sink_.ConnectTo(own_, 1, 12, kRoceV2OverIpv4);
    source_ = ibv_reg_mr(own_.pd, memory_.data(), kBytes, kEveryAccess);
    target_ = ibv_reg_mr(sink_.pd, &memory_[kBytes], kBytes, kEveryAccess);
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() {
    ibv_dereg_mr(source_);
    ibv_dereg_mr(target_);
  }

  void Post() {
    ibv_sge sge{reinterpret_cast<uintptr_t>(source_->addr), kBytes, source_->lkey};
    ibv_send_wr wr{};
    wr.sg_list = &sge;
    wr.num_sge = 1;
    wr.opcode = IBV_WR_RDMA_WRITE;
    wr.wr.rdma = {reinterpret_cast<uintptr_t>(target_->addr), target_->rkey};
    ibv_send_wr* bad = nullptr;
    ASSERT_EQ(ibv_post_send(own_.qp, &wr, &bad), 0);
  }

  void Await() { EXPECT_STREQ(ibv_wc_status_str(own_.NextStatus()), "success"); }

 private:
  Side own_;
  Side sink_;
  std::vector<char> memory_ = std::vector<char>(size_t{2} * kBytes);
  ibv_mr* source_ = nullptr;
  ibv_mr* target_ = nullptr;
};

class Incast : public ::testing::Test {
 protected:
  Incast() {
    for (int device = 0; device < 7; ++device) writers.emplace_back(device);
  }

  std::deque<Writer> writers;
};

TEST_F(Incast, AtOnce) {
  for (Writer& writer : writers) writer.Post();
  for (Writer& writer : writers) writer.Await();
}

TEST_F(Incast, InTurn) {
  for (Writer& writer : writers) {
    writer.Post();
    writer.Await();
  }
}

}  // namespace
}  // namespace simverbs::preload
