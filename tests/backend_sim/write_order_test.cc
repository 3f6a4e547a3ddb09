// What a program can see of a message on its way into memory, one event at a time.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <vector>

#include "pair_fixture.h"

namespace simverbs::sim {
namespace {

constexpr Access kWritable = Access::kLocalWrite | kRemoteAccess;

struct TwoAdapters {
  explicit TwoAdapters(bool weak_order, uint64_t seed = 1)
      : world(seed),
        a(world.AddHost(HostConfig{.name = "a", .weak_order = weak_order})),
        b(world.AddHost(HostConfig{.name = "b", .weak_order = weak_order})) {
    testing::Connect(a, b);
  }

  // Whether `seen` holds after any event, until none is left.
  template <typename Seen>
  bool EverSees(Seen seen) {
    bool has_seen = false;
    while (world.NextEventTime() != kNever) {
      world.RunUntil(world.NextEventTime());
      has_seen |= seen();
    }
    return has_seen;
  }

  // Fills that much of a's memory with `value`, and writes it to the same offset of `to`.
  void Write(const Region& to, uint32_t offset, uint32_t length, uint8_t value,
             SendFlags flags = SendFlags::kSignaled) {
    std::fill_n(&a.memory[offset], length, std::byte{value});
    ASSERT_EQ(a.Send({.opcode = Opcode::kWrite,
                      .flags = flags,
                      .remote_address = to.iova() + offset,
                      .rkey = to.rkey()},
                     a.At(offset, length)),
              0);
  }

  bool Shows(uint32_t offset, uint32_t length, uint8_t value) const {
    return std::count(&b.memory[offset], &b.memory[offset] + length, std::byte{value}) == length;
  }

  World world;
  Endpoint a;
  Endpoint b;
};

TEST(WriteOrder, TheLastByteComesFirstOnlyWhereTheQueuePairSaysThatItMay) {
  for (const uint32_t length : {9U, 64U, 1024U, 1025U, 16000U}) {
    for (const bool weak : {false, true}) {
      for (const bool relaxed : {false, true}) {
        TwoAdapters pair(weak);
        const auto region = Must(pair.b.pd->Register(
            pair.b.memory, relaxed ? kWritable | Access::kRelaxedOrdering : kWritable));
        pair.Write(*region, 0, length, 7);
        const bool torn = pair.EverSees(
            [&] { return pair.Shows(length - 1, 1, 7) && !pair.Shows(0, length, 7); });
        EXPECT_EQ(torn, weak || relaxed) << length;
        EXPECT_EQ(pair.b.qp->PlacesInOrder(Opcode::kWrite), !torn);
        EXPECT_TRUE(pair.Shows(0, length, 7));
      }
    }
  }
}

TEST(WriteOrder, AnAlignedWordIsNeverTorn) {
  TwoAdapters pair(true);
  for (uint8_t value = 1; value < 50; ++value) {
    pair.Write(*pair.b.region, 64, 8, value);
    EXPECT_FALSE(
        pair.EverSees([&] { return !pair.Shows(64, 8, value) && !pair.Shows(64, 8, value - 1); }));
    pair.a.Next();
  }
}

TEST(WriteOrder, AFlagPassesItsDataOnlyIfItsOwnRegionIsRelaxed) {
  for (const bool is_flag_relaxed : {false, true}) {
    TwoAdapters pair(false);
    const auto relaxed =
        Must(pair.b.pd->Register(pair.b.memory, kWritable | Access::kRelaxedOrdering));
    bool passed = false;
    for (uint8_t value = 1; value < 10; ++value) {
      pair.Write(*relaxed, 0, 4096, value, SendFlags::kNone);
      pair.Write(is_flag_relaxed ? *relaxed : *pair.b.region, 8192, 8, value);
      passed |=
          pair.EverSees([&] { return pair.Shows(8192, 8, value) && !pair.Shows(0, 4096, value); });
      pair.a.Next();
    }
    EXPECT_EQ(passed, is_flag_relaxed);
  }
}

TEST(WriteOrder, AnUnfencedReadSeesALaterWriteUnderWeakOrder) {
  for (const uint32_t length : {1U, 8U, 4096U}) {
    for (const bool fenced : {false, true}) {
      TwoAdapters pair(true);
      pair.a.Send({.opcode = Opcode::kRead,
                   .remote_address = pair.b.region->iova(),
                   .rkey = pair.b.region->rkey()},
                  pair.a.At(8192, length));
      pair.Write(*pair.b.region, 0, 1, 7,
                 fenced ? SendFlags::kSignaled | SendFlags::kFence : SendFlags::kSignaled);
      EXPECT_TRUE(pair.a.Next().ok());
      EXPECT_EQ(pair.a.memory[8192] == std::byte{7}, !fenced) << length;
    }
  }
}

TEST(WriteOrder, QueuePairsPassOneAnotherUnderWeakOrder) {
  for (const bool weak : {false, true}) {
    TwoAdapters pair(weak);
    Endpoint second_a(pair.a.backend);
    Endpoint second_b(pair.b.backend);
    testing::Connect(second_a, second_b);
    int passed = 0;
    for (uint8_t value = 1; value <= 20; ++value) {
      second_b.Receive(second_b.At(0, 8));
      pair.Write(*pair.b.region, 0, 64, value);
      second_a.Send({}, second_a.At(0, 8));
      Completion received;
      passed += pair.EverSees([&] {
        return second_b.cq->Poll({&received, 1}) == 1 && !pair.Shows(0, 64, value);
      })
                    ? 1
                    : 0;
      pair.a.Next();
      second_a.Next();
    }
    EXPECT_EQ(passed != 0, weak);
  }
}

// Overlapping writes, some with immediate data, to a strict region and a relaxed one.
TEST(WriteOrder, NoCompletionAtEitherEndIsSeenBeforeItsData) {
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    std::mt19937 random(static_cast<uint32_t>(seed));
    TwoAdapters pair(seed % 2 == 0, seed);
    const auto relaxed =
        Must(pair.b.pd->Register(pair.b.memory, kWritable | Access::kRelaxedOrdering));
    std::vector<std::byte> expected(pair.b.memory.size());
    for (int round = 0; round < 10; ++round) {
      std::ranges::generate(pair.a.memory, [&] { return static_cast<std::byte>(random()); });
      pair.b.Receive(pair.b.At(0, 0));
      for (int left = static_cast<int>(random() % 4); left >= 0; --left) {
        const auto length = static_cast<uint32_t>(1 + random() % (random() % 2 == 0 ? 16 : 4000));
        const auto from = static_cast<uint32_t>(random() % 8000);
        const auto to = static_cast<uint32_t>(random() % 3000);
        const Region& region = random() % 2 == 0 ? *relaxed : *pair.b.region;
        std::copy_n(&pair.a.memory[from], length, &expected[to]);
        pair.a.Send({.opcode = left == 0 ? Opcode::kWriteWithImmediate : Opcode::kWrite,
                     .flags = left == 0 ? SendFlags::kSignaled : SendFlags::kNone,
                     .remote_address = region.iova() + to,
                     .rkey = region.rkey()},
                    pair.a.At(from, length));
      }
      size_t completions = 0;
      ASSERT_FALSE(pair.EverSees([&] {
        Completion completion;
        completions += pair.a.cq->Poll({&completion, 1}) + pair.b.cq->Poll({&completion, 1});
        return completions != 0 && pair.b.memory != expected;
      })) << "seed "
          << seed;
      ASSERT_EQ(completions, 2);
    }
  }
}

class DeviceMemoryTest : public ::testing::Test {
 protected:
  std::byte FirstByte() {
    std::byte first{};
    Must(memory->CopyOut(0, {&first, 1}));
    return first;
  }

  TwoAdapters pair{true};
  std::unique_ptr<DeviceMemory> memory =
      Must(Must(pair.b.backend.Gpus(GpuKind::kModelled))[0]->Allocate(8192));
  std::unique_ptr<Region> region = Must(pair.b.pd->RegisterDeviceMemory(*memory, kWritable));
};

TEST_F(DeviceMemoryTest, ShowsAWriteOnlyAfterAReadOfDeviceMemory) {
  Endpoint loopback(pair.b.backend);
  loopback.ConnectTo(loopback);
  const auto own = Must(loopback.pd->RegisterDeviceMemory(*memory, kWritable));
  const auto read = [&](const Region& from) {
    loopback.Send({.opcode = Opcode::kRead, .remote_address = from.iova(), .rkey = from.rkey()},
                  loopback.At(0, 1));
    EXPECT_TRUE(loopback.Next().ok());
  };
  pair.Write(*region, 0, 8192, 7);
  EXPECT_TRUE(pair.a.Next().ok());
  read(*loopback.region);
  EXPECT_EQ(FirstByte(), std::byte{0});
  read(*own);
  EXPECT_EQ(FirstByte(), std::byte{7});
}

TEST_F(DeviceMemoryTest, LosesNoWriteToAWaitOrADeregistration) {
  pair.Write(*region, 0, 100, 7);
  pair.a.Next();
  region->AwaitWrites();
  EXPECT_EQ(FirstByte(), std::byte{7});
  pair.Write(*region, 0, 100, 8);
  pair.a.Next();
  region.reset();
  EXPECT_EQ(FirstByte(), std::byte{8});
}

TEST_F(DeviceMemoryTest, HasNoBytesForTheProcessorAndKeepsCopiesInBounds) {
  EXPECT_TRUE(region->bytes().empty());
  EXPECT_EQ(region->length(), 8192);
  EXPECT_THAT(memory->CopyIn(8192 - 1, std::span(pair.a.memory).first(2)), FailsWithErrno(EINVAL));
  EXPECT_THAT(pair.b.pd->RegisterDeviceMemory(*memory, Access::kBindWindow),
              FailsWithErrno(EINVAL));
}

TEST_F(PairTest, ADmaBufOutlivesItsDescriptor) {
  const int fd = memfd_create("dma-buf", MFD_CLOEXEC);
  const int copy = dup(fd);
  ASSERT_EQ(ftruncate(fd, 16384), 0);
  EXPECT_THAT(b.pd->RegisterDmaBuf({-1, 0, 4096, 0}, kWritable), FailsWithErrno(EBADF));
  EXPECT_THAT(b.pd->RegisterDmaBuf({fd, 4100, 8, 0x10000}, kWritable), FailsWithErrno(EINVAL));
  EXPECT_THAT(b.pd->RegisterDmaBuf({fd, 0, 16385, 0}, kWritable), FailsWithErrno(EINVAL));
  const auto region = Must(b.pd->RegisterDmaBuf({fd, 4100, 8, 0x10004}, kWritable));
  close(fd);
  a.memory[0] = std::byte{7};
  EXPECT_THAT(
      Do({.opcode = Opcode::kWrite, .remote_address = 0x10005, .rkey = region->rkey()}, a.At(0, 1)),
      Succeeded(CompletionOpcode::kWrite, 1));
  char landed = 0;
  EXPECT_EQ(pread(copy, &landed, 1, 4101), 1);
  EXPECT_EQ(landed, 7);
  close(copy);
}

}  // namespace
}  // namespace simverbs::sim
