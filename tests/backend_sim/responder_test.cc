// The RC responder, packet by packet.
#include <string>
#include <vector>

#include "scripted_peer.h"

namespace simverbs::sim {
namespace {

using Responder = ScriptedPeer;

TEST_F(Responder, AcknowledgesOnlyWhereItIsAsked) {
  ASSERT_EQ(end.Receive(end.At(0, 1000)), 0);
  EXPECT_THAT(Exchange({From(WireOp::kSendFirst, 0, kMtu), From(WireOp::kSendLast, 1, 5)}),
              ElementsAre("ACK 1"));
  EXPECT_THAT(Completed().value(), Succeeded(CompletionOpcode::kReceive, kMtu + 5));
}

TEST_F(Responder, NaksAGapOnceAndGoesOnWhenItIsFilled) {
  EXPECT_THAT(Exchange({From(WireOp::kWriteOnly, 1, 8), From(WireOp::kWriteOnly, 2, 8)}),
              ElementsAre("NAK sequence 0"));
  EXPECT_EQ(end.memory[0], std::byte{0});
  EXPECT_THAT(Exchange({From(WireOp::kWriteOnly, 0, 8), From(WireOp::kWriteOnly, 2, 8)}),
              ElementsAre("ACK 0", "NAK sequence 1"));
  EXPECT_EQ(counters().sequence_naks_sent, 2);
}

TEST_F(Responder, DoesAWriteOnceHoweverOftenItComes) {
  Exchange({From(WireOp::kWriteOnly, 0, 8), From(WireOp::kWriteOnly, 1, 8)});
  EXPECT_THAT(Exchange({From(WireOp::kWriteOnly, 0, 8)}), ElementsAre("ACK 0"));
  EXPECT_EQ(end.memory[0], std::byte{2});
  EXPECT_EQ(counters().duplicates, 1);
}

TEST_F(Responder, RepeatsAnAtomicsResultAndNotItsEffect) {
  Packet add = From(WireOp::kFetchAdd, 0);
  add.swap_or_add = 7;
  EXPECT_THAT(Exchange({add, add}), ElementsAre("ATOMIC_ACK 0", "ATOMIC_ACK 0"));
  EXPECT_EQ(heard[1].swap_or_add, 0);
  EXPECT_EQ(end.memory[0], std::byte{7});
}

TEST_F(Responder, SaysRnrAndIgnoresWhatFollows) {
  EXPECT_THAT(Exchange({From(WireOp::kSendOnly, 0, 8), From(WireOp::kWriteOnly, 1, 8)}),
              ElementsAre("RNR NAK 0"));
  EXPECT_EQ(counters().rnr_naks_sent, 1);
}

TEST_F(Responder, FailsOnAPacketThatFollowsFromNothing) {
  EXPECT_THAT(Exchange({From(WireOp::kSendMiddle, 0, kMtu)}), ElementsAre("NAK invalid-request 0"));
  EXPECT_EQ(end.state(), QpState::kError);
}

TEST_F(Responder, FinishesAReadBeforeItRefusesTheNextRequest) {
  Packet bad = From(WireOp::kWriteOnly, 2, 8);
  bad.key ^= 0x100000;
  EXPECT_THAT(Exchange({Read(0, 2 * kMtu), bad}),
              ElementsAre("READ_RESPONSE_FIRST 0", "READ_RESPONSE_LAST 1", "NAK remote-access 2"));
}

class ResponderOnASlowLink : public ScriptedPeer {
 protected:
  ResponderOnASlowLink() : ScriptedPeer({.bits_per_second = 100'000'000}) {}
};

TEST_F(ResponderOnASlowLink, AnswersARepeatedReadInPlaceOfTheFirstAndAheadOfLaterOnes) {
  EXPECT_LT(Exchange({Read(0, 100 * kMtu), Read(100, 8)}).size(), 5);
  const std::vector<std::string> rest = Exchange({Read(1, 99 * kMtu)}, 10ms);
  ASSERT_LT(rest.size(), 99 + 5);
  EXPECT_EQ(rest.end()[-100], "READ_RESPONSE_FIRST 1");
  EXPECT_EQ(rest.back(), "READ_RESPONSE_ONLY 100");
}

}  // namespace
}  // namespace simverbs::sim
