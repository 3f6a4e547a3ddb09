#include "ping_server.h"

#include "protocol/machine_fixture.h"

namespace simverbs::protocol {
namespace {

class PingServerTest : public MachineTest {
 protected:
  void StartReading() {
    Start<PingServer>(Role::kServer);
    EXPECT_CALL(queue, Send(AllOf(IsRequest(Opcode::kRead, 64), Targets(0x9000, 0x99))));
    Deliver(kPeerBuffer);
  }

  void StartAwaitingSink() {
    StartReading();
    EXPECT_CALL(queue, Send(IsRequest(Opcode::kSend, 16)));
    Complete();
  }

  void FinishOnePing() {
    StartAwaitingSink();
    EXPECT_CALL(queue, Send(AllOf(IsRequest(Opcode::kWrite, 64), Targets(0xa000, 0xaa))));
    Deliver({0xa000, 0xaa, 64});
    EXPECT_CALL(queue, Send(IsRequest(Opcode::kSend, 16)));
    Complete();
  }
};

TEST_F(PingServerTest, ReadsOnTheFirstMessageWithoutEverHearingOfEstablished) {
  StartReading();
  EXPECT_TRUE(report.connected);
}

TEST_F(PingServerTest, AsksForABufferOfTheAdvertisedSizeBeforeItReads) {
  Start<PingServer>(Role::kServer);
  Encode({1, 1, 5000}, messages.data());
  machine->OnCompletion({.id = receives.front(), .length = kMessageBytes}, now);
  machine->Poll(now);
  EXPECT_EQ(machine->wanted_size(), 5000);
}

TEST_F(PingServerTest, OnePingIsTwoMessagesEachWayAReadAndAWrite) {
  FinishOnePing();
  const Stats& s = report.stats;
  EXPECT_THAT((std::vector{s.send_bytes, s.send_msgs, s.recv_bytes, s.recv_msgs, s.write_bytes,
                           s.write_msgs, s.read_bytes, s.read_msgs}),
              ::testing::ElementsAre(32, 2, 32, 2, 64, 1, 64, 1));
  EXPECT_EQ(report.pings, 1);
}

TEST_F(PingServerTest, AnAdvertisementOverTheLimitIsBogusAndAsksForNothing) {
  config.max_size = 1000;
  Start<PingServer>(Role::kServer);
  EXPECT_TRUE(Deliver({1, 1, 1001}).done);
  EXPECT_EQ(outcome(), Outcome::kBogusSize);
  EXPECT_THAT(report.ending.message, AllOf(HasSubstr("1001"), HasSubstr("1000")));
  EXPECT_EQ(report.size, 0);
}

TEST_F(PingServerTest, ASinkSmallerThanTheSourceIsBogus) {
  StartAwaitingSink();
  Deliver({1, 1, 63});
  EXPECT_EQ(outcome(), Outcome::kBogusSize);
}

TEST_F(PingServerTest, AMessageTooLongForTheReceiveIsBogus) {
  Start<PingServer>(Role::kServer);
  Deliver({}, {.status = CompletionStatus::kLocalLengthError});
  EXPECT_EQ(outcome(), Outcome::kBogusSize);
}

TEST_F(PingServerTest, AMessageDuringItsReadIsAnError) {
  StartReading();
  Deliver(kPeerBuffer);
  EXPECT_EQ(outcome(), Outcome::kCompletionError);
}

TEST_F(PingServerTest, AClientMayLeaveBetweenPingsThoughThatFlushesTheLastGoAhead) {
  FinishOnePing();
  EXPECT_FALSE(Complete(CompletionStatus::kFlushed).done);
  machine->OnDisconnected();
  EXPECT_TRUE(Poll().done);
  EXPECT_EQ(outcome(), Outcome::kOk);
}

TEST_F(PingServerTest, AClientMayNotLeaveInTheMiddleOfOne) {
  StartAwaitingSink();
  machine->OnDisconnected();
  EXPECT_EQ(outcome(), Outcome::kPeerDisconnected);
}

TEST_F(PingServerTest, AnIdleQpNoticesNoDeadHostSoTheDeadlineDoes) {
  FinishOnePing();
  now = Poll().deadline;
  EXPECT_TRUE(Poll().done);
  EXPECT_EQ(outcome(), Outcome::kTimeout);
}

TEST_F(PingServerTest, AnInterruptLetsTheLastGoAheadArrive) {
  FinishOnePing();
  machine->Interrupt();
  EXPECT_FALSE(Poll().done);
  EXPECT_TRUE(Deliver(kPeerBuffer).done);
  EXPECT_EQ(outcome(), Outcome::kOk);
}

TEST_F(PingServerTest, WithServerInvTheGoAheadInvalidatesTheAdvertisedKey) {
  config.server_invalidates = true;
  StartReading();
  EXPECT_CALL(queue, Send(AllOf(IsRequest(Opcode::kSendWithInvalidate, 16), Targets(0, 0x99))));
  Complete();
}

TEST_F(PingServerTest, WithReadInvTheReadIsChainedToAFencedInvalidate) {
  config.read_invalidates = true;
  Start<PingServer>(Role::kServer, Mode::kPing, WindowType::kType2);
  const InSequence order;
  EXPECT_CALL(queue, Send(IsRequest(Opcode::kBindWindow, 0)));
  EXPECT_CALL(queue, Send(IsRequest(Opcode::kRead, 64)));
  EXPECT_CALL(queue,
              Send(AllOf(IsRequest(Opcode::kLocalInvalidate, 0),
                         Field(&SendRequest::flags, SendFlags::kFence | SendFlags::kSignaled))));
  EXPECT_CALL(queue, Send(IsRequest(Opcode::kSend, 16)));
  Deliver(kPeerBuffer);
  Complete();
}

}  // namespace
}  // namespace simverbs::protocol
