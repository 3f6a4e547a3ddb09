#include "wire.h"

#include <gtest/gtest.h>

#include <random>

#include "session_memory.h"
#include "simverbs/protocol/histogram.h"

namespace simverbs::protocol {
namespace {

TEST(Wire, AMessageIsAddressKeyAndLengthBigEndian) {
  std::array<std::byte, kMessageBytes> bytes{};
  Encode({0x0102030405060708, 0x090a0b0c, 0x0d0e0f10}, bytes.data());
  for (size_t i = 0; i < bytes.size(); ++i) EXPECT_EQ(bytes[i], std::byte(i + 1));
}

TEST(Wire, ThePayloadFollowsItsDefinitionAtEverySize) {
  for (const uint64_t ping : {0UL, 57UL, 58UL, 123456789UL, UINT64_MAX}) {
    for (const size_t size : {1UL, 2UL, 13UL, 14UL, 64UL, 3725UL, 3726UL, 20000UL}) {
      std::string expected = "rdma-ping-" + std::to_string(ping) + ": ";
      for (uint64_t i = ping % 58; expected.size() < size; ++i)
        expected += static_cast<char>(65 + i % 58);
      expected.resize(size);
      expected.back() = '\0';
      std::string actual(size, '?');
      FillPayload(ping, std::as_writable_bytes(std::span(actual)));
      EXPECT_EQ(actual, expected);
    }
  }
}

TEST(Wire, AnythingButAValidHelloIsAPing) {
  std::string data = Hello{Mode::kBandwidth, true, true, 7}.ToPrivateData();
  EXPECT_EQ(Hello::From(data).count, 7);
  EXPECT_EQ(Hello::From(data.substr(0, 31)).mode, Mode::kPing);
  data[11] = 9;
  EXPECT_EQ(Hello::From(data).mode, Mode::kPing);
}

TEST(Wire, AHelloStartsWithTheBytesOfVersion1) {
  const Hello hello = Hello::Of({.mode = Mode::kBandwidth, .validate = true, .count = 7});
  const std::string old = Hello{Mode::kBandwidth, false, true, 7}.ToPrivateData();
  EXPECT_EQ(hello.ToPrivateData(), old + '\1');
  EXPECT_EQ(Hello::From(old).checks, Hello::Checks::kUnsaid);
  EXPECT_EQ(Hello::From(old + std::string(24, '\0')).checks, Hello::Checks::kUnsaid);
}

TEST(Histograms, PercentilesAreWithinTheStatedErrorAndTheExtremesExact) {
  std::mt19937_64 random(1);
  std::vector<int64_t> samples(20000);
  Histogram histogram;
  for (int64_t& sample : samples)
    histogram.Add(Duration(sample = static_cast<int64_t>(random() >> (24 + random() % 36))));
  std::ranges::sort(samples);
  for (const uint32_t per_mille : {100U, 500U, 990U, 999U}) {
    const auto exact = static_cast<double>(samples[samples.size() * per_mille / 1000 - 1]);
    EXPECT_NEAR(static_cast<double>(histogram.Percentile(per_mille).count()), exact, exact * 0.016);
  }
  EXPECT_EQ(histogram.min().count(), samples.front());
  EXPECT_EQ(histogram.max().count(), samples.back());
}

TEST(MemoryPlans, GiveEachBufferOnlyTheRightsThatItNeeds) {
  const MemoryPlan client = MemoryPlan::For({}, false);
  EXPECT_EQ(client.source, Access::kRemoteRead);
  EXPECT_EQ(client.sink, Access::kLocalWrite | Access::kRemoteWrite);
  EXPECT_EQ(MemoryPlan::For({.role = Role::kServer}, false).sink, Access::kLocalWrite);
  EXPECT_EQ(MemoryPlan::For({.role = Role::kServer}, true).sink,
            Access::kLocalWrite | Access::kRemoteWrite);
}

}  // namespace
}  // namespace simverbs::protocol
