#include "conformance/fixture.h"

#include <cstring>

namespace simverbs::conformance {
namespace {

class Keys : public Conformance {
 protected:
  enum class Wrong { kUnknown, kDeregistered, kOtherDomain };
  static constexpr Wrong kAllWrongs[] = {Wrong::kUnknown, Wrong::kDeregistered,
                                         Wrong::kOtherDomain};

  // Eight bytes of `end`'s memory, under a key that is wrong in the given way.
  Sge Spoilt(Endpoint& end, Wrong how) {
    other_region.reset();
    other_pd = Must(end.device.CreateProtectionDomain());
    other_region = Must((how == Wrong::kOtherDomain ? other_pd : end.pd)
                            ->Register(end.memory, Endpoint::kAllAccess));
    Sge sge = other_region->Slice(0, 8);
    if (how == Wrong::kUnknown) sge.lkey = 0xbad00;
    if (how != Wrong::kOtherDomain) other_region.reset();
    return sge;
  }

  void ExpectRemoteAccessError(const SendRequest& request, uint32_t length) {
    EXPECT_THAT(Do(*a, request, a->At(0, length)).status,
                RemoteError(request.opcode, Status::kRemoteAccessError));
    EXPECT_TRUE(Reaches(*a, QpState::kError) && Reaches(*b, QpState::kError));
    EXPECT_EQ(BytesCopied(), 0);
  }

  // Leaves the atomics out where there are none.
  std::vector<Opcode> Supported(std::vector<Opcode> opcodes) const {
    if (Deviates(lacks::kAtomics))
      std::erase_if(opcodes, [](Opcode opcode) { return opcode >= Opcode::kCompareSwap; });
    return opcodes;
  }

  static uint64_t Word(const Endpoint& end) {
    uint64_t value = 0;
    std::memcpy(&value, end.memory.data(), sizeof value);
    return value;
  }

  std::unique_ptr<ProtectionDomain> other_pd;
  std::unique_ptr<Region> other_region;
};

TEST_F(Keys, ASendOrWriteWithAWrongLkeyFailsOnlyTheSender) {
  for (const Opcode opcode : {Opcode::kSend, Opcode::kWrite}) {
    for (const Wrong how : kAllWrongs) {
      CreateConnected();
      EXPECT_THAT(
          Do(*a, Rdma(opcode), Spoilt(*a, how)),
          FailedWith(LocalError(Expected(Status::kLocalProtectionError, deviation::kBadLkeyStatus,
                                         Status::kLocalQpOperationError))));
      EXPECT_TRUE(Reaches(*a, QpState::kError));
      EXPECT_EQ(b->state(), Shown(QpState::kReadyToSend));
    }
  }
}

TEST_F(Keys, ASendOneBytePastItsRegionFails) {
  CreateConnected();
  EXPECT_THAT(Do(*a, {}, a->At(a->memory.size() - 7, 8)),
              FailedWith(LocalError(Expected(Status::kLocalProtectionError,
                                             deviation::kSendPastRegionStatus,
                                             Status::kLocalQpOperationError))));
  EXPECT_EQ(b->state(), Shown(QpState::kReadyToSend));
}

TEST_F(Keys, AReadOrAtomicNeedsAGoodWritableLocalKey) {
  for (const Opcode opcode : Supported({Opcode::kRead, Opcode::kFetchAdd})) {
    CreateConnected();
    EXPECT_THAT(Do(*a, Rdma(opcode), Spoilt(*a, Wrong::kUnknown)),
                FailedWith(Status::kLocalProtectionError));
    EXPECT_EQ(b->state(), Shown(QpState::kReadyToSend));
  }
  CreateConnected();
  const auto read_only = Must(a->pd->Register(a->memory, Access::kNone));
  EXPECT_THAT(Do(*a, Rdma(Opcode::kRead), read_only->Slice(0, 8)),
              FailedWith(Status::kLocalProtectionError));
}

TEST_F(Keys, AReceiveWithAWrongOrReadOnlyKeyFailsWhenAMessageArrives) {
  const auto expect_failure = [&](const Sge& sge) {
    ASSERT_EQ(b->Receive(sge), 0);
    EXPECT_THAT(Do(*a, {}, a->At(0, 8)).status,
                RemoteError(Opcode::kSend, Status::kRemoteOperationError));
    const Status status = Expected(Status::kLocalProtectionError, deviation::kBadLkeyStatus,
                                   Status::kLocalQpOperationError);
    EXPECT_THAT(b->Next(), FailedWith(Expected(status, deviation::kBadReceiveKeyStatus,
                                               Status::kGeneralError)));
  };
  for (const Wrong how : kAllWrongs) {
    CreateConnected();
    expect_failure(Spoilt(*b, how));
  }
  CreateConnected();
  expect_failure(Must(b->pd->Register(b->memory, Access::kNone))->Slice(0, 8));
}

TEST_F(Keys, DeregisteringARegionFailsTheReceiveThatUsesIt) {
  CreateConnected();
  ASSERT_EQ(b->Receive(b->At(0, 8)), 0);
  b->region.reset();
  EXPECT_THAT(Do(*a, {}, a->At(0, 8)).status,
              RemoteError(Opcode::kSend, Status::kRemoteOperationError));
  EXPECT_FALSE(b->Next().ok());
}

TEST_F(Keys, AWrongRkeyFailsBothEnds) {
  for (const Opcode opcode : Supported({Opcode::kRead, Opcode::kWrite, Opcode::kCompareSwap})) {
    for (const Wrong how : kAllWrongs) {
      CreateConnected();
      const Sge target = Spoilt(*b, how);
      ExpectRemoteAccessError(
          {.opcode = opcode, .remote_address = target.address, .rkey = target.lkey}, 8);
    }
  }
}

TEST_F(Keys, ARefusedAccessFlushesTheRespondersReceivesAndRaisesAnEvent) {
  CreateConnected();
  ASSERT_EQ(b->Receive(b->At(0, 8)), 0);
  SendRequest write = Rdma(Opcode::kWrite);
  write.rkey = NextKey(write.rkey);
  ExpectRemoteAccessError(write, 8);
  EXPECT_THAT(b->Next(), FailedWith(Status::kFlushed));
  ExpectEventUnless(deviation::kNoAccessErrorEvent, *b->qp, AsyncEvent::kQpAccessError);
}

TEST_F(Keys, OneByteOutsideTheRegionMovesNothingAndAnExactFitWorks) {
  for (const Opcode opcode : {Opcode::kRead, Opcode::kWrite}) {
    for (const int64_t offset : {-1, 16384 - 4095}) {
      CreateConnected();
      ExpectRemoteAccessError(Rdma(opcode, static_cast<uint64_t>(offset)), 4096);
      EXPECT_EQ(std::ranges::count(b->memory, std::byte{0}), 16384);
    }
    CreateConnected();
    EXPECT_TRUE(Do(*a, Rdma(opcode, 16384 - 4096), a->At(0, 4096)).ok());
  }
}

TEST_F(Keys, EachOperationNeedsItsRightOnTheRegionAndOnTheQp) {
  const std::pair<Opcode, Access> others[] = {
      {Opcode::kRead, Access::kRemoteWrite | Access::kRemoteAtomic},
      {Opcode::kWrite, Access::kRemoteRead | Access::kRemoteAtomic},
      {Opcode::kFetchAdd, Access::kRemoteRead | Access::kRemoteWrite}};
  for (const auto& [opcode, access] : others) {
    if (Supported({opcode}).empty()) continue;
    CreateConnected();
    b->region = Must(b->pd->Register(b->memory, access | Access::kLocalWrite));
    ExpectRemoteAccessError(Rdma(opcode), 8);
    CreateConnected({.access = access});
    if (Deviates(deviation::kQpAccessFlagsIgnored)) {
      EXPECT_TRUE(Do(*a, Rdma(opcode), a->At(0, 8)).ok());
      continue;
    }
    EXPECT_THAT(Do(*a, Rdma(opcode), a->At(0, 8)), FailedWith(Status::kRemoteInvalidRequest));
    EXPECT_TRUE(Reaches(*b, QpState::kError));
  }
}

TEST_F(Keys, AnEmptyReadOrWriteNeedsNoRkey) {
  CreateConnected();
  for (const Opcode opcode : {Opcode::kRead, Opcode::kWrite}) {
    EXPECT_TRUE(Do(*a, Rdma(opcode)).ok());
    EXPECT_TRUE(Do(*a, {.opcode = opcode, .rkey = 0xbad}).ok());
  }
}

TEST_F(Keys, AnUnsignalledRequestCompletesIfItFails) {
  CreateConnected();
  ExpectRemoteAccessError({.opcode = Opcode::kRead, .flags = SendFlags::kNone, .rkey = 0xbad}, 8);
}

TEST_F(Keys, RegistrationChecksItsArguments) {
  Create();
  EXPECT_THAT(a->pd->Register(a->memory, Access::kRemoteWrite), FailsWithErrno(EINVAL));
  EXPECT_THAT(a->pd->Register(a->memory, Access::kRemoteAtomic), FailsWithErrno(EINVAL));
  EXPECT_THAT(a->pd->Register(a->memory, Access::kRemoteRead), IsOk());
  EXPECT_THAT(a->pd->Register(std::span(a->memory).first(0), Access::kLocalWrite),
              FailsWithErrno(EINVAL));
  EXPECT_THAT(a->pd->Register({static_cast<std::byte*>(nullptr), 8}, Access::kLocalWrite),
              FailsWithErrno(EFAULT));
  EXPECT_EQ(a->region->lkey(), a->region->rkey());
  EXPECT_EQ(Must(a->pd->Register(a->memory, Access::kNone))->rkey() == 0,
            Deviates(deviation::kLocalRegionHasNoRkey));
}

TEST_F(Keys, AtomicsReturnTheOldValueInHostOrder) {
  SKIP_WHERE(lacks::kAtomics);
  CreateConnected();
  const auto atomic = [&](Opcode opcode, uint64_t compare_or_add, uint64_t swap) {
    SendRequest request = Rdma(opcode);
    request.compare_or_add = compare_or_add;
    request.swap = swap;
    EXPECT_TRUE(Do(*a, request, a->At(0, 8)).ok());
    return std::pair(Word(*a), Word(*b));
  };
  using Words = std::pair<uint64_t, uint64_t>;
  EXPECT_EQ(atomic(Opcode::kFetchAdd, 0x0102, 0), Words(0, 0x0102));
  EXPECT_EQ(atomic(Opcode::kCompareSwap, 5, 6), Words(0x0102, 0x0102));
  EXPECT_EQ(atomic(Opcode::kCompareSwap, 0x0102, 6), Words(0x0102, 6));
}

TEST_F(Keys, AnAtomicIsEightAlignedBytes) {
  SKIP_WHERE(lacks::kAtomics);
  if (Deviates(deviation::kAtomicsCheckedAtPost)) {
    CreateConnected();
    EXPECT_TRUE(Do(*a, Rdma(Opcode::kFetchAdd), a->At(0, 16)).ok());
    EXPECT_EQ(a->Send(Rdma(Opcode::kFetchAdd, 4), a->At(0, 8)), EINVAL);
    EXPECT_EQ(a->Send(Rdma(Opcode::kFetchAdd), a->At(0, 4)), EINVAL);
    return;
  }
  CreateConnected();
  EXPECT_THAT(Do(*a, Rdma(Opcode::kFetchAdd, 4), a->At(0, 8)),
              FailedWith(Status::kRemoteInvalidRequest));
  for (const uint32_t length : {4U, 16U}) {
    CreateConnected();
    EXPECT_THAT(Do(*a, Rdma(Opcode::kFetchAdd), a->At(0, length)),
                FailedWith(Status::kLocalLengthError));
  }
}

}  // namespace
}  // namespace simverbs::conformance
