// What the table says a stack lacks, it does refuse; and every other stack has it.
#include "conformance/fixture.h"

namespace simverbs::conformance {
namespace {

using Lacks = Conformance;

TEST_F(Lacks, DatagramsAndWindowsAndSrqQueries) {
  Create({}, {.srq_depth = 8});
  EXPECT_EQ(a->pd->CreateQueuePair({.type = QpType::kDatagram, .send_cq = a->cq.get()}).ok(),
            !Deviates(lacks::kDatagrams));
  EXPECT_EQ(a->pd->CreateQueuePair({.type = QpType::kUnreliable, .send_cq = a->cq.get()}).ok(),
            !Deviates(lacks::kUnreliableConnections));
  EXPECT_EQ(a->pd->CreateWindow(WindowType::kType2).ok(), !Deviates(lacks::kWindows));
  EXPECT_EQ(b->srq->QueryLimit().ok(), !Deviates(lacks::kSrqQueries));
}

TEST_F(Lacks, AtomicsAndImmediates) {
  CreateConnected();
  EXPECT_EQ(a->Send(Rdma(Opcode::kFetchAdd), a->At(0, 8)) != 0, Deviates(lacks::kAtomics));
  EXPECT_EQ(a->Send(Rdma(Opcode::kWriteWithImmediate), a->At(0, 8)) != 0,
            Deviates(lacks::kImmediates));
}

TEST_F(Lacks, DmaBufsButNeverTheFlagForRelaxedOrdering) {
  Create();
  const int error =
      ErrnoOf(a->pd->RegisterDmaBuf({.fd = -1, .length = 4096}, Access::kNone).status());
  EXPECT_EQ(error, Deviates(lacks::kDmaBufs) ? EOPNOTSUPP : EBADF);
  EXPECT_EQ(a->device.PathTo({}).device_takes_dma_buf, error == EBADF);
  EXPECT_TRUE(a->pd->Register(a->memory, Access::kLocalWrite | Access::kRelaxedOrdering).ok());
}

TEST_F(Lacks, OnlyIwarpLacksInfiniBandsConnections) {
  Create();
  for (const Deviation lack :
       {lacks::kConnectingByHand, lacks::kInfiniBandRetries, lacks::kInfiniBandCm})
    EXPECT_EQ(Deviates(lack), a->device.info().iwarp);
}

}  // namespace
}  // namespace simverbs::conformance
