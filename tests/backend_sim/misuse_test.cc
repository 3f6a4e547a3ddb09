#include "backend_sim/pair_fixture.h"

namespace simverbs::sim {
namespace {

class Misuses : public PairTest {
 protected:
  std::vector<std::string> Reports() const {
    std::vector<std::string> texts;
    for (const Misuse& misuse : world.misuses()) texts.push_back(misuse.host + ": " + misuse.text);
    return texts;
  }
};

TEST_F(Misuses, CorrectUseGivesNone) {
  EXPECT_TRUE(Do(ToB(Opcode::kRead), a.At(0, 16384)).ok());
  EXPECT_THAT(Reports(), ElementsAre());
}

TEST_F(Misuses, AnOverrunIsCountedInBytesAndStillFailsAsOnHardware) {
  const auto small = Must(a.pd->Register(std::span(a.memory).first(4095), Access::kLocalWrite));
  EXPECT_THAT(Do(ToB(Opcode::kRead), small->Slice(0, 4096)),
              FailedWith(CompletionStatus::kLocalProtectionError));
  EXPECT_THAT(Reports(), ElementsAre("a: READ into 0x6000+4096 runs 1 byte past region 3"));
}

TEST_F(Misuses, AMissingRightIsReportedWhereItIsRefused) {
  b.region = Must(b.pd->Register(b.memory, Access::kRemoteRead));
  Do(ToB(Opcode::kWrite), a.At(0, 8));
  EXPECT_THAT(Reports(), ElementsAre("b: a peer's WRITE to 0x6000+8 needs remote write access, "
                                     "which region 3 lacks (IBV_ACCESS_REMOTE_WRITE)"));
}

TEST_F(Misuses, AMissingAttributeIsNamed) {
  Endpoint c(a.backend);
  Must(c.qp->Modify(RcStep(QpState::kInit, {}, {}, {})));
  QpAttributes change = RcStep(QpState::kReadyToReceive, c.address(), b.address(), {});
  change.mtu_bytes.reset();
  EXPECT_THAT(c.qp->Modify(change), FailsWithErrno(EINVAL));
  EXPECT_THAT(Reports(), ElementsAre("a: INIT to RTR lacks the path MTU"));
}

TEST_F(Misuses, ObjectsDestroyedInUseAreReportedAndTheQpWorksOn) {
  b.cq.reset();
  b.pd.reset();
  EXPECT_THAT(Reports(), ElementsAre("b: CQ destroyed while QP 18 uses it",
                                     "b: protection domain destroyed with 2 objects still in it"));
  EXPECT_TRUE(Do(ToB(Opcode::kWrite), a.At(0, 8)).ok());
}

TEST_F(Misuses, ARegionDestroyedUnderAWindowTakesTheGrantWithIt) {
  const auto window = Must(b.pd->CreateWindow(WindowType::kType1));
  const Binding binding{window->ref(), b.region->ref(), b.region->iova(), 8, Access::kRemoteWrite};
  SendRequest write = ToB(Opcode::kWrite);
  write.rkey = NextKey(window->initial_key());
  ASSERT_EQ(b.Send({.opcode = Opcode::kBindWindow, .rkey = write.rkey, .binding = &binding}), 0);
  ASSERT_TRUE(b.Next().ok());
  b.region.reset();
  EXPECT_THAT(Reports(), ElementsAre("b: region 2 deregistered while a window is bound to it"));
  EXPECT_THAT(Do(write, a.At(0, 8)), FailedWith(CompletionStatus::kRemoteAccessError));
}

TEST_F(Misuses, LeaksAreCountedByKind) {
  const auto second = Must(a.pd->Register(a.memory, Access::kNone));
  world.ReportLeaks();
  EXPECT_THAT(Reports(), ::testing::IsSupersetOf({"a: 2 regions leaked", "b: 1 QP leaked"}));
}

TEST_F(Misuses, ABufferReusedTooEarlyReachesThePeerChanged) {
  ASSERT_EQ(a.Send(ToB(Opcode::kWrite), a.At(0, 8)), 0);
  a.memory[3] = std::byte{1};
  EXPECT_TRUE(a.Next().ok());
  EXPECT_EQ(b.memory[3], std::byte{1});
  EXPECT_THAT(Reports(),
              ElementsAre("a: the buffer of WRITE 0 on QP 17 changed before its completion"));
}

TEST_F(Misuses, AChangeOfAnyByteOfABufferShows) {
  uint64_t changes = 0;
  for (const uint32_t length : {1U, 31U, 32U, 33U, 4096U, 4097U, 16384U}) {
    for (const uint32_t offset : {0U, length / 2, length - 1}) {
      ASSERT_EQ(a.Send(ToB(Opcode::kWrite), a.At(0, length)), 0);
      a.memory[offset] ^= std::byte{0x80};
      ASSERT_TRUE(a.Next().ok());
      ASSERT_EQ(world.misuses().at(0).count, ++changes) << offset << " of " << length;
    }
  }
}

TEST_F(Misuses, ABufferBehindAReadIsWatchedUnlessTheReadFillsIt) {
  b.memory[0] = std::byte{9};
  SendRequest fenced = ToB(Opcode::kWrite);
  fenced.flags = fenced.flags | SendFlags::kFence;
  ASSERT_EQ(a.Send(ToB(Opcode::kRead), a.At(0, 8)) + a.Send(fenced, a.At(0, 8)), 0);
  ASSERT_TRUE(a.Next().ok() && a.Next().ok());
  EXPECT_THAT(Reports(), ElementsAre());

  ASSERT_EQ(a.Send(ToB(Opcode::kRead), a.At(0, 8)) + a.Send(fenced, a.At(8, 8)), 0);
  a.memory[8] = std::byte{1};
  ASSERT_TRUE(a.Next().ok() && a.Next().ok());
  EXPECT_THAT(Reports(), ElementsAre(HasSubstr("changed before its completion")));
}

TEST_F(Misuses, ABufferOnAGpuIsWatchedToo) {
  const auto memory = Must(Must(a.backend.Gpus(GpuKind::kModelled))[0]->Allocate(64));
  const auto region = Must(a.pd->RegisterDeviceMemory(*memory, Access::kNone));
  ASSERT_EQ(a.Send(ToB(Opcode::kWrite), region->Slice(0, 64)), 0);
  Must(memory->CopyIn(5, std::array{std::byte{1}}));
  ASSERT_TRUE(a.Next().ok());
  EXPECT_THAT(Reports(), ElementsAre(HasSubstr("changed before its completion")));
}

TEST_F(Misuses, AGidIndexThatAnAddressHasLeftIsOnlyANote) {
  Path path = a.PathTo(b);
  Must(world.Inject("on a write 1: gid-change"));
  path.source_gid_index = 9;
  EXPECT_THAT(a.pd->CreateAddressHandle(path), FailsWithErrno(ENODATA));
  Do(ToB(Opcode::kWrite), a.At(0, 8));
  EXPECT_THAT(a.pd->CreateAddressHandle(a.PathTo(b)), FailsWithErrno(ENODATA));
  ASSERT_THAT(Reports(), ElementsAre(HasSubstr("source GID 9, which is empty")));
  EXPECT_EQ(world.misuses()[0].count, 1);
  EXPECT_THAT(world.notes().back().text, HasSubstr("look the index up again"));
}

class LostSends : public Misuses {
 protected:
  void FailWithSends(int posted, int polled) {
    for (int i = 0; i < posted; ++i) ASSERT_EQ(a.Send(ToB(Opcode::kWrite), a.At(0, 8)), 0);
    Must(a.qp->Modify({.state = QpState::kError}));
    for (int i = 0; i < polled; ++i) ASSERT_FALSE(a.Next().ok());
  }

  void ConnectAgainAndSend() {
    for (Endpoint* end : {&a, &b}) Must(end->qp->Modify({.state = QpState::kReset}));
    testing::Connect(a, b);
    ASSERT_TRUE(Do(ToB(Opcode::kWrite), a.At(0, 8)).ok());
  }
};

TEST_F(LostSends, AreAMisuseOnceALaterConnectionSendsFromTheirRegion) {
  FailWithSends(4, 1);
  ConnectAgainAndSend();
  EXPECT_THAT(Reports(), ElementsAre(HasSubstr("completions for 3 of its send buffers")));
}

TEST_F(LostSends, GoWithADestroyedQpToo) {
  FailWithSends(4, 1);
  a.qp = Must(a.pd->CreateQueuePair({.send_cq = a.cq.get(), .receive_cq = a.cq.get()}));
  a.ConnectTo(b);
  EXPECT_THAT(Reports(), ElementsAre());
  ASSERT_EQ(a.Send(ToB(Opcode::kWrite), a.At(0, 8)), 0);
  EXPECT_THAT(Reports(), ElementsAre(HasSubstr("QP 17 is destroyed after a failure")));
}

TEST_F(LostSends, AreNoneIfAllWerePolled) {
  FailWithSends(4, 4);
  ConnectAgainAndSend();
  EXPECT_THAT(Reports(), ElementsAre());
  EXPECT_THAT(world.notes(), ElementsAre());
}

TEST_F(LostSends, HarmNobodyAtATeardown) {
  FailWithSends(4, 1);
  a.qp.reset();
  EXPECT_THAT(Reports(), ElementsAre());
  EXPECT_THAT(world.notes(), ElementsAre());
}

TEST_F(LostSends, HarmNobodyIfTheirRegionGoesWithTheConnection) {
  FailWithSends(4, 1);
  Must(a.qp->Modify({.state = QpState::kReset}));
  a.region = Must(a.pd->Register(a.memory, Access::kNone));
  ConnectAgainAndSend();
  EXPECT_THAT(Reports(), ElementsAre());
}

TEST_F(LostSends, AreANoteForAProgramWithOneInFlight) {
  FailWithSends(1, 0);
  ConnectAgainAndSend();
  EXPECT_THAT(Reports(), ElementsAre());
  EXPECT_THAT(world.notes().at(0).text, HasSubstr("1 of its send buffers"));
}

TEST_F(Misuses, TheThreeCommonMistakesAreExplained) {
  EXPECT_FALSE(Must(a.device.CreateCompletionQueue({.channel = false}))->Arm(Notify::kAny).ok());
  EXPECT_FALSE(a.pd->CreateAddressHandle({.gid = Gid{}}).ok());
  Endpoint self(a.backend, {.type = QpType::kDatagram});
  Must(ActivateDatagram(*self.qp, 1, 1));
  const auto handle = Must(self.pd->CreateAddressHandle(self.PathTo(self)));
  const Destination destination{handle->ref(), self.qp->number(), 1};
  ASSERT_EQ(self.Receive(self.At(0, 64)) +
                self.Send({.flags = SendFlags::kNone, .destination = &destination}, self.At(0, 64)),
            0);
  EXPECT_FALSE(self.Next().ok());
  EXPECT_THAT(Reports(),
              ElementsAre(HasSubstr("all-zero GID"), HasSubstr("no room for the 40-byte GRH")));
  EXPECT_THAT(world.notes().at(0).text, HasSubstr("no completion channel"));
}

}  // namespace
}  // namespace simverbs::sim
