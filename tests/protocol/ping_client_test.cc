#include "ping_client.h"

#include "protocol/machine_fixture.h"

namespace simverbs::protocol {
namespace {

class PingClientTest : public MachineTest {
 protected:
  void StartAwaitingRead() {
    Start<PingClient>(Role::kClient);
    EXPECT_CALL(queue, Send(Carries(kOwnSource)));
    Poll();
  }

  void StartAwaitingWrite() {
    StartAwaitingRead();
    EXPECT_CALL(queue, Send(Carries(kOwnSink)));
    Deliver();
    sink = source;
  }
};

TEST_F(PingClientTest, PostsReceivesBeforeItSendsAnything) {
  Start<PingClient>(Role::kClient);
  EXPECT_EQ(receives.size(), Link::kReceives);
}

TEST_F(PingClientTest, GoesOnWhenTheReplyComesBeforeItsOwnSendCompletes) {
  StartAwaitingRead();
  EXPECT_CALL(queue, Send(Carries(kOwnSink))).WillOnce([&](const SendRequest&) {
    EXPECT_EQ(receives.size(), Link::kReceives) << "the receive must be reposted first";
    return 0;
  });
  EXPECT_FALSE(Deliver().done);
}

TEST_F(PingClientTest, ItsOwnSendCompletingMovesNothing) {
  StartAwaitingRead();
  EXPECT_FALSE(Complete().done);
}

TEST_F(PingClientTest, TheSecondGoAheadEndsThePingAndStartsTheNext) {
  config.validate = true;
  StartAwaitingWrite();
  now = 7us;
  EXPECT_CALL(queue, Send(Carries(kOwnSource)));
  Deliver();
  EXPECT_EQ(report.pings, 1);
  EXPECT_EQ(latencies.all.max(), 7us);
  EXPECT_STREQ(reinterpret_cast<const char*>(source.data()),
               "rdma-ping-1: BCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefghijklmnopqrs");
  EXPECT_THAT(sink, ::testing::Each(std::byte{0xff}));
}

TEST_F(PingClientTest, TheLastPingPassesThoughADisconnectFollowsAtOnce) {
  config.count = 1;
  StartAwaitingWrite();
  machine->OnCompletion({.id = receives.front(), .length = kMessageBytes}, now);
  machine->OnDisconnected();
  EXPECT_TRUE(Poll().done);
  EXPECT_EQ(outcome(), Outcome::kOk);
}

TEST_F(PingClientTest, AWrongByteIsNamed) {
  config.validate = true;
  StartAwaitingWrite();
  sink[13] = std::byte{0x40};
  EXPECT_TRUE(Deliver().done);
  EXPECT_EQ(outcome(), Outcome::kDataMismatch);
  EXPECT_EQ(report.ending.message, "ping 0 differs first at offset 13 of 64: sent 0x41, got 0x40");
}

TEST_F(PingClientTest, AGoAheadOfAnotherSizeIsBogus) {
  StartAwaitingRead();
  EXPECT_TRUE(Deliver({}, {.length = 8}).done);
  EXPECT_EQ(outcome(), Outcome::kBogusSize);
  EXPECT_THAT(report.ending.message, AllOf(HasSubstr("8 bytes"), HasSubstr("16")));
}

TEST_F(PingClientTest, ADisconnectInMidRunIsNoPass) {
  StartAwaitingWrite();
  machine->OnDisconnected();
  EXPECT_EQ(outcome(), Outcome::kPeerDisconnected);
}

TEST_F(PingClientTest, AFlushThatADisconnectFollowsIsTheDisconnects) {
  StartAwaitingRead();
  EXPECT_FALSE(Complete(CompletionStatus::kFlushed).done);
  machine->OnDisconnected();
  EXPECT_EQ(outcome(), Outcome::kPeerDisconnected);
}

TEST_F(PingClientTest, AFlushThatNothingExplainsIsFlushed) {
  StartAwaitingRead();
  now = Complete(CompletionStatus::kFlushed).deadline;
  EXPECT_EQ(now, 100ms);
  EXPECT_TRUE(Poll().done);
  EXPECT_EQ(outcome(), Outcome::kFlushed);
}

TEST_F(PingClientTest, AFailedCompletionIsExplainedFromItsIdAlone) {
  StartAwaitingRead();
  EXPECT_TRUE(Complete(CompletionStatus::kRetryExceeded).done);
  EXPECT_EQ(outcome(), Outcome::kCompletionError);
  EXPECT_EQ(report.ending.detail,
            "IBV_WC_RETRY_EXC_ERR (status 12), vendor error 0x81, SEND of 16 bytes, ping 0");
}

TEST_F(PingClientTest, ASilentServerIsATimeoutAtTheDeadlineAndNotBefore) {
  StartAwaitingRead();
  now = 10s - 1ns;
  EXPECT_EQ(Poll().deadline, 10s);
  now = 10s;
  EXPECT_TRUE(Poll().done);
  EXPECT_EQ(outcome(), Outcome::kTimeout);
}

TEST_F(PingClientTest, ARefusedPostEndsTheRun) {
  Start<PingClient>(Role::kClient);
  EXPECT_CALL(queue, Send).WillOnce(Return(ENODEV));
  EXPECT_TRUE(Poll().done);
  EXPECT_EQ(outcome(), Outcome::kDeviceRemoved);
}

TEST_F(PingClientTest, AnInterruptFinishesThePingAndPassesAnEndlessRun) {
  StartAwaitingWrite();
  machine->Interrupt();
  EXPECT_FALSE(Poll().done);
  EXPECT_TRUE(Deliver().done);
  EXPECT_EQ(outcome(), Outcome::kOk);
}

TEST_F(PingClientTest, AnInterruptFailsACountedRun) {
  config.count = 5;
  StartAwaitingWrite();
  machine->Interrupt();
  Deliver();
  EXPECT_EQ(outcome(), Outcome::kInterrupted);
}

TEST_F(PingClientTest, AType2WindowIsInvalidatedAndReboundForEachAdvertisement) {
  Start<PingClient>(Role::kClient, Mode::kPing, WindowType::kType2);
  const auto grants = [](Access access) {
    return Field(&SendRequest::binding, ::testing::Pointee(Field(&Binding::access, access)));
  };
  const InSequence order;
  EXPECT_CALL(queue, Send(AllOf(Targets(0, kWindowKey + 1), grants(Access::kRemoteRead))));
  EXPECT_CALL(queue, Send(Carries(Message{kOwnSource.address, kWindowKey + 1, 64})));
  EXPECT_CALL(queue,
              Send(AllOf(IsRequest(Opcode::kLocalInvalidate, 0), Targets(0, kWindowKey + 1))));
  EXPECT_CALL(queue, Send(AllOf(Targets(0, kWindowKey + 2), grants(Access::kRemoteWrite))));
  EXPECT_CALL(queue, Send(Carries(Message{kOwnSink.address, kWindowKey + 2, 64})));
  Poll();
  Deliver();
}

TEST_F(PingClientTest, AType1WindowIsOnlyRebound) {
  Start<PingClient>(Role::kClient, Mode::kPing, WindowType::kType1);
  EXPECT_CALL(queue, Send(IsRequest(Opcode::kBindWindow, 0))).Times(2);
  EXPECT_CALL(queue, Send(IsRequest(Opcode::kSend, 16))).Times(2);
  Poll();
  Deliver();
}

TEST_F(PingClientTest, AKeyThatTheServerInvalidatedIsNotInvalidatedAgainAndMustBeTheRightOne) {
  config.server_invalidates = true;
  Start<PingClient>(Role::kClient, Mode::kPing, WindowType::kType2);
  EXPECT_CALL(queue, Send(IsRequest(Opcode::kBindWindow, 0))).Times(2);
  EXPECT_CALL(queue, Send(IsRequest(Opcode::kSend, 16))).Times(2);
  Poll();
  const Completion first_key{
      .length = 16, .invalidated_rkey = kWindowKey + 1, .flags = CompletionFlags::kInvalidated};
  EXPECT_FALSE(Deliver({}, first_key).done);
  EXPECT_TRUE(Deliver({}, first_key).done);
  EXPECT_THAT(report.ending.message, HasSubstr("invalidated key 0x701, not the advertised 0x702"));
}

}  // namespace
}  // namespace simverbs::protocol
