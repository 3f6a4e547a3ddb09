// The rate limiter against the paper's equations, worked by hand; and the clock that switches use.
#include "hca/dcqcn.h"

#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "clock/clock.h"

namespace simverbs::sim {
namespace {

using namespace std::chrono_literals;

class Dcqcn : public ::testing::Test {
 protected:
  double GigabitsAt(Time now) {
    limiter.OnSent(now, 0);
    return static_cast<double>(limiter.bits_per_second()) / 1e9;
  }

  DcqcnConfig config;
  RateLimiter limiter{config, 40'000'000'000, 0us};
};

TEST_F(Dcqcn, HalvesAtFirstThenRecoversFastAndThenAdds) {
  limiter.OnCnp(0us);
  limiter.OnCnp(50us);
  EXPECT_EQ(GigabitsAt(104us), 10);
  EXPECT_EQ(GigabitsAt(105us), 15);
  EXPECT_EQ(GigabitsAt(50us + 5 * 55us), 20 - 10.0 / 32);
  EXPECT_DOUBLE_EQ(GigabitsAt(50us + 6 * 55us), (20.04 + 20 - 10.0 / 32) / 2);
  EXPECT_EQ(GigabitsAt(24h), 40);
}

TEST_F(Dcqcn, CutsLessAsAlphaDecays) {
  limiter.OnCnp(0us);
  limiter.OnCnp(256 * 55us);
  EXPECT_NEAR(GigabitsAt(256 * 55us), 40 * (1 - 0.368 / 2), 0.05);
}

TEST_F(Dcqcn, SpacesPacketsByItsRateWhichHasAFloor) {
  limiter.OnCnp(0us);
  EXPECT_EQ(limiter.OnSent(1us, 1000), 1400ns);
  for (int i = 0; i < 20; ++i) limiter.OnCnp(2us);
  EXPECT_EQ(GigabitsAt(2us), 0.1);
}

TEST_F(Dcqcn, TakesHyperStepsOnceBothCountersHaveRunOut) {
  config.byte_counter = 1000;
  limiter.OnCnp(0us);
  limiter.OnCnp(0us);
  limiter.OnSent(0us, 5000);
  const double before = GigabitsAt(6 * 55us);
  limiter.OnSent(6 * 55us, 1000);
  EXPECT_NEAR(GigabitsAt(6 * 55us), (before + 20.04 + 0.2) / 2, 1e-6);
}

TEST(Clocks, RunTimersOfAllKindsInOrderOfTimeAndThenOfSetting) {
  struct Entry {
    void Fire() { fired->emplace_back(timer.when, timer.sequence); }

    std::vector<std::pair<Time, uint64_t>>* fired = nullptr;
    Timer timer{};
  };
  std::vector<std::pair<Time, uint64_t>> fired;
  std::deque<Entry> entries;
  std::mt19937 random(1);
  Clock clock;
  for (int i = 0; i < 20'000; ++i) {
    Entry& entry = entries.emplace_back(Entry{&fired});
    entry.timer.Bind<&Entry::Fire>(&entry);
    const Time when = clock.now() + Duration(random() % (i % 2 == 0 ? 8 : 4200));
    if (i % 5 == 0) {
      clock.Schedule(entry.timer, when);
    } else if (i % 5 == 1) {
      clock.ScheduleTraffic(entry.timer, when);
    } else {
      clock.ScheduleHop(entry.timer, when);
    }
    if (random() % 8 == 0) clock.RunUntil(clock.now() + Duration(random() % 3000));
  }
  clock.RunUntil(clock.now() + 1s);
  EXPECT_EQ(fired.size(), entries.size());
  EXPECT_TRUE(std::ranges::is_sorted(fired));
}

}  // namespace
}  // namespace simverbs::sim
