#include "conformance/fixture.h"

namespace simverbs::conformance {
namespace {

class QueuePairs : public Conformance {
 protected:
  static constexpr QpState kWayUp[] = {QpState::kInit, QpState::kReadyToReceive,
                                       QpState::kReadyToSend};

  QpAttributes Step(Endpoint& end, QpState state) {
    return RcStep(state, end.address(), (&end == &*a ? b : a)->address(),
                  {.gid_index = end.gid_index});
  }

  // Takes a new queue pair to `state` by the shortest way.
  void Bring(Endpoint& end, QpState state) {
    for (const QpState step : kWayUp) {
      if (step <= state) Must(end.qp->Modify(Step(end, step)));
    }
    if (state == QpState::kError) Must(end.qp->Modify({.state = state}));
  }
};

TEST_F(QueuePairs, OnlyTheListedTransitionsAreAllowed) {
  SKIP_WHERE(lacks::kConnectingByHand);
  using enum QpState;
  const std::pair<QpState, std::vector<QpState>> allowed[] = {
      {kReset, {kReset, kInit}},
      {kInit, {kReset, kInit, kReadyToReceive, kError}},
      {kReadyToReceive, {kReset, kReadyToSend, kError}},
      {kReadyToSend, {kReset, kReadyToSend, kSendDrained, kError}},
      {kError, {kReset, kError}}};
  for (const auto& [from, targets] : allowed) {
    for (const QpState to : {kReset, kInit, kReadyToReceive, kReadyToSend, kSendDrained, kError}) {
      SCOPED_TRACE(std::string(Name(from)) + " to " + std::string(Name(to)));
      Create();
      Bring(*a, from);
      const bool valid = std::ranges::count(targets, to) != 0;
      EXPECT_THAT(a->qp->Modify(from == to ? QpAttributes{.state = to} : Step(*a, to)),
                  FailsWithErrno(valid ? 0 : EINVAL));
      EXPECT_EQ(a->state(), valid ? to : from);
    }
  }
}

TEST_F(QueuePairs, EachStepNeedsExactlyItsAttributes) {
  SKIP_WHERE(lacks::kConnectingByHand);
  Create();
  const auto step = [&](QpState state, auto... required) {
    const QpState before = a->state();
    const auto without = [&](auto member) {
      QpAttributes change = Step(*a, state);
      (change.*member).reset();
      EXPECT_THAT(a->qp->Modify(change), FailsWithErrno(EINVAL));
    };
    (without(required), ...);
    QpAttributes with_qkey = Step(*a, state);
    with_qkey.qkey = 1;
    EXPECT_THAT(a->qp->Modify(with_qkey), FailsWithErrno(EINVAL));
    EXPECT_EQ(a->state(), before);
    EXPECT_THAT(a->qp->Modify(Step(*a, state)), IsOk());
  };
  using A = QpAttributes;
  step(QpState::kInit, &A::pkey_index, &A::port, &A::access);
  step(QpState::kReadyToReceive, &A::path, &A::mtu_bytes, &A::remote_qp, &A::receive_psn,
       &A::responder_reads, &A::min_rnr_timer);
  step(QpState::kReadyToSend, &A::send_psn, &A::ack_timeout, &A::retries, &A::rnr_retries,
       &A::reads);
}

TEST_F(QueuePairs, AQueryReturnsWhatWasSet) {
  SKIP_WHERE(lacks::kConnectingByHand);
  CreateConnected({.mtu_bytes = 512, .ack_timeout = 15, .retries = 10, .rnr_retries = 3});
  const QpAttributes now = Must(a->qp->Query());
  EXPECT_EQ(now.mtu_bytes, 512);
  EXPECT_EQ(now.remote_qp, b->qp->number());
  EXPECT_EQ(now.ack_timeout, 15);
  EXPECT_EQ(now.rnr_retries, 3);
  EXPECT_EQ(now.retries, Expected(7, deviation::kRetryCountUnchecked, 10));
  EXPECT_EQ(now.path->gid, b->address().gid);
  EXPECT_EQ(Must(a->device.QueryPkeys(1)).at(0), 0xffff);
  EXPECT_EQ(Must(a->device.QueryPort(1)).state, PortState::kActive);
  EXPECT_THAT(a->device.QueryPort(9), FailsWithErrno(EINVAL));
}

TEST_F(QueuePairs, AResponderDepthAboveTheDevicesIsAccepted) {
  SKIP_WHERE(lacks::kConnectingByHand);
  Create();
  Bring(*a, QpState::kInit);
  QpAttributes change = Step(*a, QpState::kReadyToReceive);
  change.responder_reads = 255;
  EXPECT_THAT(a->qp->Modify(change), IsOk());
}

TEST_F(QueuePairs, AnErrorFlushesReceivesAndThenSendsInPostingOrder) {
  SKIP_WHERE(lacks::kInfiniBandRetries);
  CreateConnected({.retries = 7, .min_rnr_timer = 0});
  SendRequest finished = Rdma(Opcode::kWrite);
  finished.flags = SendFlags::kNone;
  ASSERT_EQ(a->Send(finished, a->At(0, 8)), 0);
  ASSERT_EQ(a->Send({.id = 3, .flags = SendFlags::kNone}), 0);
  ASSERT_EQ(a->Receive(a->At(0, 8), 1), 0);
  ASSERT_EQ(a->Send({.id = 4}), 0);
  ASSERT_EQ(a->Receive(a->At(0, 8), 2), 0);
  ASSERT_TRUE(StaysQuiet(*a));
  Must(a->qp->Modify({.state = QpState::kError}));
  std::vector<uint64_t> ids;
  for (int i = 0; i < 4; ++i) {
    const Completion completion = a->Next();
    EXPECT_THAT(completion, FailedWith(Status::kFlushed));
    ids.push_back(completion.id);
  }
  const auto is_receive = [](uint64_t id) { return id <= 2; };
  if (Deviates(deviation::kQueuesFlushInAnyOrder))
    std::stable_partition(ids.begin(), ids.end(), is_receive);
  EXPECT_THAT(ids, ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(b->state(), QpState::kReadyToSend);
}

TEST_F(QueuePairs, WorkPostedInErrorIsFlushed) {
  CreateConnected();
  Must(a->qp->Modify({.state = QpState::kError}));
  if (Deviates(deviation::kPostInErrorIsLost)) {
    a->Send({});
    EXPECT_TRUE(StaysQuiet(*a));
    return;
  }
  EXPECT_THAT(Do(*a, {.flags = SendFlags::kNone}), FailedWith(Status::kFlushed));
  // A flush that is still under way would take the next receive with it.
  ASSERT_TRUE(StaysQuiet(*a));
  ASSERT_EQ(a->Receive(a->At(0, 8)), 0);
  if (Deviates(deviation::kReceiveInErrorWaits)) {
    EXPECT_TRUE(StaysQuiet(*a));
    Must(a->qp->Modify({.state = QpState::kError}));
  }
  EXPECT_THAT(a->Next(), FailedWith(Status::kFlushed));
}

TEST_F(QueuePairs, ADrainsMarkersComeAfterAllOtherWork) {
  CreateConnected();
  ASSERT_EQ(a->Receive(a->At(0, 8), 1), 0);
  ASSERT_EQ(Must(Drain(*a->qp, 99)), 2);
  if (Deviates(deviation::kPostInErrorIsLost)) {
    EXPECT_EQ(a->Next().id, 1);
    return;
  }
  const std::vector ids{a->Next().id, a->Next().id, a->Next().id};
  if (Deviates(deviation::kQueuesFlushInAnyOrder)) {
    EXPECT_THAT(ids, ::testing::AnyOf(ElementsAre(1, 99, 99), ElementsAre(99, 1, 99)));
  } else {
    EXPECT_THAT(ids, ElementsAre(1, 99, 99));
  }
}

TEST_F(QueuePairs, ASendBeforeRtsAndAReceiveInResetAreRefused) {
  SKIP_WHERE(lacks::kConnectingByHand);
  for (const QpState state : {QpState::kReset, QpState::kInit, QpState::kReadyToReceive}) {
    Create();
    Bring(*a, state);
    const PostResult result = Post(*a->qp, SendRequest{});
    EXPECT_EQ(result.error, EINVAL);
    EXPECT_EQ(result.posted, 0);
    EXPECT_EQ(a->Receive(a->At(0, 8)), state == QpState::kReset ? EINVAL : 0);
  }
}

TEST_F(QueuePairs, AResetOrADestroyFlushesNothingAndRemovesWhatHadCompleted) {
  SKIP_WHERE(lacks::kConnectingByHand);
  for (const bool destroy : {false, true}) {
    CreateConnected();
    ASSERT_EQ(b->Receive(b->At(0, 8), 1), 0);
    ASSERT_EQ(b->Receive(b->At(0, 8), 2), 0);
    ASSERT_TRUE(Do(*a, {}).ok());
    destroy ? b->qp.reset() : Must(b->qp->Modify({.state = QpState::kReset}));
    if (Deviates(deviation::kCompletionsOutliveTheQp)) {
      EXPECT_EQ(b->Next().id, 1);
    }
    EXPECT_TRUE(StaysQuiet(*b));
  }
}

TEST_F(QueuePairs, APeerInRtrTakesAReceiveThatWasPostedInInit) {
  SKIP_WHERE(lacks::kConnectingByHand);
  Create();
  a->ConnectTo(*b);
  Bring(*b, QpState::kInit);
  ASSERT_EQ(b->Receive(b->At(0, 8)), 0);
  Must(b->qp->Modify(Step(*b, QpState::kReadyToReceive)));
  EXPECT_TRUE(Do(*a, {}, a->At(0, 8)).ok());
  EXPECT_TRUE(b->Next().ok());
  EXPECT_EQ(b->state(), QpState::kReadyToReceive);
  const bool told = !Deviates(deviation::kNoCommunicationEvent);
  EXPECT_EQ(NextEvent(*b->qp, PatienceFor(told)).has_value(), told);
}

TEST_F(QueuePairs, APeerThatCannotAnswerIsNoticedOnlyByRetries) {
  SKIP_WHERE(lacks::kInfiniBandRetries);
  for (const QpState state : {QpState::kInit, QpState::kError, QpState::kReset}) {
    Create();
    a->ConnectTo(*b, kImpatient);
    state == QpState::kReset ? b->qp.reset() : Bring(*b, state);
    EXPECT_TRUE(StaysQuiet(*a));
    EXPECT_THAT(Do(*a, {}), FailedWith(Status::kRetryExceeded));
  }
}

TEST_F(QueuePairs, SevenRetriesEndAndATimeoutOfZeroDoesNot) {
  SKIP_WHERE(lacks::kInfiniBandRetries);
  CreateConnected({.ack_timeout = 10, .retries = 7});
  b->qp.reset();
  ASSERT_EQ(a->Send({}), 0);
  EXPECT_TRUE(StaysQuietExactlyIf(*a, Deviates(deviation::kRetrySevenIsForEver), 700ms));
  CreateConnected({.ack_timeout = 0, .retries = 0});
  b->qp.reset();
  ASSERT_EQ(a->Send({}), 0);
  EXPECT_TRUE(StaysQuiet(*a));
}

TEST_F(QueuePairs, AReadWithADepthOfZeroNeverCompletes) {
  SKIP_WHERE(lacks::kConnectingByHand);
  CreateConnected({.reads = 0});
  ASSERT_EQ(a->Send(Rdma(Opcode::kRead), a->At(0, 8)), 0);
  EXPECT_TRUE(StaysQuiet(*a));
}

TEST_F(QueuePairs, AFullQueueTakesAPrefixOfAPost) {
  SKIP_WHERE(lacks::kInfiniBandRetries);
  Create({.capacity = {.send_depth = 4, .receive_depth = 4}});
  a->ConnectTo(*b, {.ack_timeout = 0});
  const PostResult sends = a->qp->PostSend(std::vector<SendRequest>(20));
  const PostResult receives = a->qp->PostReceive(std::vector<ReceiveRequest>(20));
  for (const PostResult& result : {sends, receives}) {
    EXPECT_EQ(result.error, ENOMEM);
    EXPECT_EQ(result.posted, Expected(4, deviation::kQueuesRoundUp, 7));
  }
}

TEST_F(QueuePairs, ASendSlotIsFreeOnceALaterCompletionIsPolled) {
  Create({.capacity = {.send_depth = 4}});
  Connect();
  SendRequest write = Rdma(Opcode::kWrite);
  for (int i = 0; i < 4; ++i) {
    write.flags = i == 3 ? SendFlags::kSignaled : SendFlags::kNone;
    ASSERT_EQ(a->Send(write, a->At(0, 8)), 0);
  }
  ASSERT_TRUE(StaysQuiet(*b));
  if (!Deviates(deviation::kSlotsAreFreedAtOnce)) {
    EXPECT_EQ(a->Send(write, a->At(0, 8)), ENOMEM);
    ASSERT_TRUE(a->Next().ok());
  }
  for (int i = 0; i < 4; ++i) EXPECT_EQ(a->Send(write, a->At(0, 8)), 0);
}

TEST_F(QueuePairs, MoreReadsThanTheRespondersDepthAreRefused) {
  SKIP_WHERE(lacks::kConnectingByHand);
  Create();
  a->ConnectTo(*b, {.reads = 2});
  b->ConnectTo(*a, {.reads = 1});
  const Sge sge = a->At(0, 8);
  SendRequest read = Rdma(Opcode::kRead);
  read.sges = {&sge, 1};
  ASSERT_TRUE(a->qp->PostSend(std::vector(2, read)).ok());
  EXPECT_TRUE(a->Next().ok());
  EXPECT_EQ(a->Next().status, Expected(Status::kRemoteInvalidRequest,
                                       deviation::kResponderDepthUnchecked, Status::kSuccess));
}

TEST_F(QueuePairs, AnIpv4DestinationNeedsAnIpv4SourceGid) {
  SKIP_WHERE(lacks::kConnectingByHand);
  Create();
  Bring(*a, QpState::kInit);
  QpAttributes change = Step(*a, QpState::kReadyToReceive);
  change.path->source_gid_index = 0;
  EXPECT_THAT(a->qp->Modify(change), FailsWithErrno(roce ? EINVAL : 0));
}

TEST_F(QueuePairs, AReceiveNeedsNoSge) {
  CreateConnected();
  EXPECT_EQ(Post(*a->qp, ReceiveRequest{}).error,
            Expected(0, deviation::kEmptyReceiveIsRefused, EINVAL));
}

TEST_F(QueuePairs, TooManySgesAreRefused) {
  CreateConnected();
  const std::vector<Sge> sges(a->qp->capacity().send_sges + a->qp->capacity().receive_sges,
                              a->At(0, 1));
  EXPECT_EQ(a->Send({.sges = sges}), EINVAL);
  EXPECT_EQ(Post(*a->qp, ReceiveRequest{.sges = sges}).error, EINVAL);
}

TEST_F(QueuePairs, NothingIsMadeBeyondTheDevicesLimits) {
  Create();
  const DeviceLimits& limits = a->device.info().limits;
  EXPECT_THAT(a->pd->CreateQueuePair(
                  {.send_cq = a->cq.get(), .capacity = {.send_depth = limits.max_queue_depth + 1}}),
              FailsWithErrno(EINVAL));
  EXPECT_THAT(a->pd->CreateQueuePair(
                  {.send_cq = a->cq.get(), .capacity = {.send_sges = limits.max_sge + 1}}),
              FailsWithErrno(EINVAL));
  EXPECT_THAT(a->pd->CreateQueuePair({}), FailsWithErrno(EINVAL));
  EXPECT_THAT(a->device.CreateCompletionQueue({.entries = limits.max_cq_entries + 1}),
              FailsWithErrno(EINVAL));
  EXPECT_THAT(a->device.CreateCompletionQueue({.entries = 0}), FailsWithErrno(EINVAL));
}

TEST_F(QueuePairs, SendsAndReceivesCanHaveTheirOwnCqs) {
  SKIP_WHERE(lacks::kConnectingByHand);
  Create();
  const auto receive_cq = Must(a->device.CreateCompletionQueue({}));
  const auto qp =
      Must(a->pd->CreateQueuePair({.send_cq = a->cq.get(), .receive_cq = receive_cq.get()}));
  QpEndpoint self = a->address();
  self.qp_num = qp->number();
  Must(ConnectByHand(*qp, self, self, {.gid_index = a->gid_index}));
  ASSERT_TRUE(Post(*qp, ReceiveRequest{.id = 1}).ok() && Post(*qp, SendRequest{.id = 2}).ok());
  EXPECT_EQ(a->Next().id, 2);
  EXPECT_EQ(testing::AwaitCompletion(*backend, *receive_cq).value().id, 1);
}

}  // namespace
}  // namespace simverbs::conformance
