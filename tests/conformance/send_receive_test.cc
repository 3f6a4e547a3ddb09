#include "conformance/fixture.h"

namespace simverbs::conformance {
namespace {

using SendReceive = Conformance;

TEST_F(SendReceive, CompletionsCarryThePostedLength) {
  CreateConnected();
  ASSERT_EQ(b->Receive(b->At(0, 4000), 7), 0);
  const Completion sent = Do(*a, {.id = 3}, a->At(0, 3001));
  EXPECT_THAT(sent, Succeeded(CompletionOpcode::kSend, 3001));
  EXPECT_EQ(sent.length == 3001, Deviates(deviation::kSendsHaveALength));
  EXPECT_EQ(sent.id, 3);
  EXPECT_EQ(sent.qp_num, a->qp->number());
  const Completion received = b->Next();
  EXPECT_THAT(received, Succeeded(CompletionOpcode::kReceive, 3001));
  EXPECT_EQ(received.id, 7);
  EXPECT_EQ(Has(received.flags, CompletionFlags::kGrh), Deviates(deviation::kGrhFlagOnRc));
  EXPECT_EQ(BytesCopied(), 3001);
  EXPECT_THAT(Do(*a, Rdma(Opcode::kWrite), a->At(0, 5000)),
              Succeeded(CompletionOpcode::kWrite, 5000));
  EXPECT_TRUE(Settles([&] { return BytesCopied() == 5000; }));
  EXPECT_THAT(Do(*a, Rdma(Opcode::kRead), a->At(0, 9000)),
              Succeeded(CompletionOpcode::kRead, 9000));
  EXPECT_EQ(BytesCopied(), 9000);
}

TEST_F(SendReceive, SgeListsGatherAndScatterInOrder) {
  CreateConnected();
  const Sge scatter[] = {b->At(0, 5), b->At(5, 1500), b->At(8000, 2000)};
  const Sge gather[] = {a->At(0, 1030), a->At(1030, 475), a->At(8000, 1)};
  ASSERT_TRUE(Post(*b->qp, ReceiveRequest{.sges = scatter}).ok());
  EXPECT_THAT(Do(*a, {.sges = gather}), Succeeded(CompletionOpcode::kSend, 1506));
  EXPECT_THAT(b->Next(), Succeeded(CompletionOpcode::kReceive, 1506));
  EXPECT_EQ(BytesCopied(), 1505);
  EXPECT_EQ(b->memory[8000], a->memory[8000]);
}

TEST_F(SendReceive, AFencedWriteSendsWhatTheReadBeforeItFetched) {
  CreateConnected();
  std::fill_n(b->memory.begin(), 4000, std::byte{0x77});
  SendRequest read = Rdma(Opcode::kRead);
  SendRequest write = Rdma(Opcode::kWrite, 8000);
  read.flags = SendFlags::kNone;
  write.flags = SendFlags::kFence | SendFlags::kSignaled;
  ASSERT_EQ(a->Send(read, a->At(0, 4000)), 0);
  EXPECT_THAT(Do(*a, write, a->At(0, 4000)), Succeeded(CompletionOpcode::kWrite, 4000));
  EXPECT_TRUE(Settles([&] { return std::ranges::count(b->memory, std::byte{0x77}) == 8000; }));
}

TEST_F(SendReceive, WithNoReceiveTheSenderRunsOutOfRnrRetriesAndTheReceiverSeesNothing) {
  SKIP_WHERE(lacks::kInfiniBandRetries);
  for (const uint8_t rnr_retries : {uint8_t{0}, uint8_t{3}}) {
    CreateConnected({.rnr_retries = rnr_retries});
    EXPECT_THAT(Do(*a, {}, a->At(0, 8)), FailedWith(Status::kRnrRetryExceeded));
    EXPECT_TRUE(Reaches(*a, QpState::kError));
    EXPECT_EQ(b->state(), QpState::kReadyToSend);
  }
}

TEST_F(SendReceive, SevenRnrRetriesWaitUntilAReceiveIsPosted) {
  SKIP_WHERE(lacks::kInfiniBandRetries);
  CreateConnected({.retries = 7, .rnr_retries = 7, .min_rnr_timer = 20});
  ASSERT_EQ(a->Send({}, a->At(0, 8)), 0);
  EXPECT_TRUE(StaysQuiet(*a, 800ms));
  ASSERT_EQ(b->Receive(b->At(0, 8)), 0);
  EXPECT_TRUE(a->Next().ok());
}

TEST_F(SendReceive, RnrNaksDoNotUseUpOrdinaryRetries) {
  SKIP_WHERE(lacks::kInfiniBandRetries);
  CreateConnected({.retries = 2, .rnr_retries = 7, .min_rnr_timer = 20});
  ASSERT_EQ(a->Send({}, a->At(0, 8)), 0);
  EXPECT_TRUE(StaysQuietExactlyIf(*a, !Deviates(deviation::kRnrUsesUpRetries), 1500ms));
}

TEST_F(SendReceive, ASendLongerThanTheReceiveFailsBothEnds) {
  CreateConnected();
  ASSERT_EQ(b->Receive(b->At(0, 2500)), 0);
  EXPECT_THAT(Do(*a, {}, a->At(0, 3000)).status,
              RemoteError(Opcode::kSend,
                          Expected(Status::kRemoteInvalidRequest, deviation::kOversizeSendStatus,
                                   Status::kRemoteOperationError)));
  EXPECT_THAT(b->Next(),
              FailedWith(Expected(Status::kLocalLengthError, deviation::kOversizeSendStatus,
                                  Status::kLocalQpOperationError)));
  // Whole packets that fit are placed, and TCP has segments of its own size.
  EXPECT_LE(BytesCopied(), 2048);
  EXPECT_TRUE(BytesCopied() == 2048 || a->device.info().iwarp);
  EXPECT_TRUE(Reaches(*a, QpState::kError) && Reaches(*b, QpState::kError));
}

TEST_F(SendReceive, AnEmptySendUsesAReceiveAndNoKey) {
  CreateConnected();
  for (const std::optional<Sge>& sge :
       {std::optional<Sge>(), std::optional(a->At(0, 0)), std::optional(Sge{0, 0, 0xbad})}) {
    ASSERT_EQ(b->Receive(b->At(0, 8)), 0);
    EXPECT_TRUE(Do(*a, {}, sge).ok());
    EXPECT_THAT(b->Next(), Succeeded(CompletionOpcode::kReceive, 0));
  }
}

TEST_F(SendReceive, ImmediateDataArrivesUnchanged) {
  SKIP_WHERE(lacks::kImmediates);
  CreateConnected();
  ASSERT_EQ(b->Receive(b->At(0, 8)), 0);
  EXPECT_TRUE(
      Do(*a, {.opcode = Opcode::kSendWithImmediate, .immediate = 0x01020304}, a->At(0, 8)).ok());
  const Completion received = b->Next();
  EXPECT_TRUE(Has(received.flags, CompletionFlags::kImmediate));
  EXPECT_EQ(received.immediate, 0x01020304);
}

TEST_F(SendReceive, AWriteWithImmediateUsesAReceiveButNotItsSge) {
  SKIP_WHERE(lacks::kImmediates);
  CreateConnected();
  SendRequest write = Rdma(Opcode::kWriteWithImmediate);
  write.immediate = 99;
  for (const uint32_t length : {3000U, 0U}) {
    ASSERT_EQ(b->Receive({0, 1, 0xbad}), 0);
    EXPECT_TRUE(Do(*a, write, a->At(0, length)).ok());
    const Completion received = b->Next();
    EXPECT_THAT(received, Succeeded(CompletionOpcode::kReceiveWriteWithImmediate, length));
    EXPECT_EQ(received.immediate, 99);
    write.rkey = 0xbad;
  }
}

TEST_F(SendReceive, AWriteWithImmediateAndNoReceiveWritesAllButItsLastPacket) {
  SKIP_WHERE(lacks::kImmediates);
  CreateConnected();
  EXPECT_THAT(Do(*a, Rdma(Opcode::kWriteWithImmediate), a->At(0, 3000)),
              FailedWith(Status::kRnrRetryExceeded));
  EXPECT_EQ(BytesCopied(), 2048);
  EXPECT_EQ(b->state(), QpState::kReadyToSend);
}

TEST_F(SendReceive, AWriteWithImmediateAndABadKeyFailsTheReceiveToo) {
  SKIP_WHERE(lacks::kImmediates);
  CreateConnected();
  ASSERT_EQ(b->Receive(b->At(0, 8)), 0);
  EXPECT_THAT(Do(*a, {.opcode = Opcode::kWriteWithImmediate, .rkey = 0xbad}, a->At(0, 8)),
              FailedWith(Status::kRemoteAccessError));
  EXPECT_THAT(b->Next(),
              FailedWith(Expected(Status::kLocalAccessError, deviation::kImmediateBadRkeyStatus,
                                  Status::kRemoteAccessError)));
}

TEST_F(SendReceive, InlineDataIsCopiedDuringThePostAndNeedsNoKey) {
  CreateConnected();
  std::vector<std::byte> data(a->memory.begin(), a->memory.begin() + 40);
  ASSERT_EQ(b->Receive(b->At(0, 64)), 0);
  ASSERT_EQ(a->Send({.flags = SendFlags::kInline, .inline_data = data}), 0);
  std::ranges::fill(data, std::byte{0});
  EXPECT_THAT(b->Next(), Succeeded(CompletionOpcode::kReceive, 40));
  EXPECT_EQ(BytesCopied(), 40);
}

TEST_F(SendReceive, InlineDataOverTheCapIsRefused) {
  CreateConnected();
  EXPECT_EQ(
      a->Send({.flags = SendFlags::kInline,
               .inline_data = std::span(a->memory).first(a->qp->capacity().inline_bytes + 1)}),
      Expected(EINVAL, deviation::kInlineCapUnchecked, 0));
}

TEST_F(SendReceive, AReadCannotBeInline) {
  CreateConnected();
  SendRequest read = Rdma(Opcode::kRead);
  read.flags = SendFlags::kInline | SendFlags::kSignaled;
  read.inline_data = std::span(a->memory).first(8);
  if (Deviates(deviation::kInlineReadIsPosted)) {
    EXPECT_THAT(Do(*a, read), FailedWith(Status::kLocalProtectionError));
  } else {
    EXPECT_EQ(a->Send(read), EINVAL);
  }
}

}  // namespace
}  // namespace simverbs::conformance
