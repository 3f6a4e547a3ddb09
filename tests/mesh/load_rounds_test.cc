#include "load_rounds.h"

#include <gtest/gtest.h>

#include <chrono>

namespace simverbs::mesh {
namespace {

using namespace std::chrono_literals;

// That of a flow whose first WRITE was at 3 s, and that has written a gigabyte.
LoadResult ResultAt(Time now) {
  protocol::Report total;
  total.started = 3s;
  total.bytes = 1'000'000'000;
  LoadResult result;
  SetRate(total, now, result);
  return result;
}

TEST(LoadRounds, AFlowsRateCountsFromItsFirstWrite) {
  EXPECT_DOUBLE_EQ(ResultAt(5s).writing_seconds, 2);
  EXPECT_DOUBLE_EQ(ResultAt(5s).gbps, 4);
}

TEST(LoadRounds, AFlowWhoseFirstWriteIsNotBeforeTheEndOfTheStepHasNoRate) {
  for (const Time now : {Time(2s), Time(3s)}) {
    EXPECT_EQ(ResultAt(now).writing_seconds, 0);
    EXPECT_EQ(ResultAt(now).gbps, 0);
  }
}

}  // namespace
}  // namespace simverbs::mesh
