// UC queue pairs.
#include "fixture.h"

namespace simverbs::conformance {
namespace {

class Unreliable : public Conformance {
 protected:
  void SetUp() override {
    SKIP_WHERE(lacks::kUnreliableConnections);
    Create({.type = QpType::kUnreliable}, {.type = QpType::kUnreliable});
    Must(ConnectUnreliable(*a->qp, a->address(), b->address(), {.gid_index = a->gid_index}));
    Must(ConnectUnreliable(*b->qp, b->address(), a->address(), {.gid_index = b->gid_index}));
  }
};

TEST_F(Unreliable, ASendOfSeveralPacketsArrives) {
  ASSERT_EQ(b->Receive(b->At(0, 5000)), 0);
  EXPECT_TRUE(Do(*a, {}, a->At(0, 3000)).ok());
  EXPECT_THAT(b->Next(), Succeeded(CompletionOpcode::kReceive, 3000));
  EXPECT_EQ(BytesCopied(), 3000);
}

TEST_F(Unreliable, AWriteWithImmediateDataTakesAReceive) {
  ASSERT_EQ(b->Receive(b->At(8000, 8)), 0);
  SendRequest write = Rdma(Opcode::kWriteWithImmediate);
  write.immediate = 7;
  EXPECT_TRUE(Do(*a, write, a->At(0, 2000)).ok());
  EXPECT_EQ(b->Next().immediate, 7);
  EXPECT_EQ(BytesCopied(), 2000);
}

TEST_F(Unreliable, WhatTheReceiverRefusesIsLostInSilenceAndTheNextMessageArrives) {
  SendRequest write = Rdma(Opcode::kWrite);
  write.rkey = 0xbad00;
  EXPECT_TRUE(Do(*a, write, a->At(0, 8)).ok());
  EXPECT_TRUE(Do(*a, {}, a->At(0, 8)).ok());
  ASSERT_TRUE(StaysQuiet(*b));
  EXPECT_EQ(BytesCopied(), 0);
  ASSERT_EQ(b->Receive(b->At(0, 100)), 0);
  EXPECT_TRUE(Do(*a, {}, a->At(0, 9)).ok());
  EXPECT_THAT(b->Next(), Succeeded(CompletionOpcode::kReceive, 9));
}

TEST_F(Unreliable, AFailedSendStopsOnlyTheSendQueue) {
  ASSERT_EQ(a->Receive(a->At(0, 100)), 0);
  EXPECT_FALSE(Do(*a, {}, Sge{0, 8, 0xbad00}).ok());
  ASSERT_TRUE(Reaches(*a, AfterFailedSend()));
  if (Deviates(deviation::kNoSendQueueErrorState)) return;
  EXPECT_THAT(Do(*a, {}, a->At(0, 8)), FailedWith(Status::kFlushed));
  EXPECT_TRUE(Do(*b, {}, b->At(0, 5)).ok());
  EXPECT_THAT(a->Next(), Succeeded(CompletionOpcode::kReceive, 5));
  Must(a->qp->Modify({.state = QpState::kReadyToSend}));
  ASSERT_EQ(b->Receive(b->At(0, 100)), 0);
  EXPECT_TRUE(Do(*a, {}, a->At(0, 6)).ok());
  EXPECT_THAT(b->Next(), Succeeded(CompletionOpcode::kReceive, 6));
}

}  // namespace
}  // namespace simverbs::conformance
