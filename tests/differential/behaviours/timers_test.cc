// Timers, and the threads that their signals go to.
#include <sys/time.h>
#include <sys/timerfd.h>

#include <atomic>

#include "differential/behaviours/fixture.h"

namespace simverbs::deterministic_test {
namespace {

void ExpireSoon(int timer) {
  const itimerspec soon{{}, {0, 5'000'000}};
  EXPECT_EQ(timerfd_settime(timer, 0, &soon, nullptr), 0);
}

TEST(Timerfds, OneRunsOnInADuplicateOfItsDescriptor) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  ExpireSoon(timer);
  const int duplicate = dup(timer);
  close(timer);
  EXPECT_EQ(Await(duplicate, POLLIN), POLLIN);
}

TEST(Timerfds, OneRunsOnInAChildWhenTheParentClosesIt) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  const pid_t child = InChild([timer] { return Await(timer, POLLIN) == POLLIN ? 0 : 1; });
  ExpireSoon(timer);
  close(timer);
  EXPECT_EQ(WaitStatusOf(child), 0);
}

TEST(Timerfds, AProcessCanHaveHundreds) {
  std::array<int, 500> timers{};
  for (int& timer : timers) {
    timer = timerfd_create(CLOCK_MONOTONIC, 0);
    ASSERT_GE(timer, 0);
    ExpireSoon(timer);
  }
  for (const int timer : timers) ASSERT_EQ(Await(timer, POLLIN), POLLIN);
}

TEST(IntervalTimers, ThoseOfProcessorTimeStandStillDuringASleep) {
  // Either signal would end the process.
  const itimerval limit{{}, {0, 200'000}};
  ASSERT_EQ(setitimer(ITIMER_VIRTUAL, &limit, nullptr), 0);
  ASSERT_EQ(setitimer(ITIMER_PROF, &limit, nullptr), 0);
  EXPECT_EQ(usleep(300'000), 0);
  for (const auto which : {ITIMER_VIRTUAL, ITIMER_PROF}) {
    const itimerval off{};
    itimerval left{};
    ASSERT_EQ(setitimer(which, &off, &left), 0);
    EXPECT_GT(left.it_value.tv_usec, 0);
  }
}

TEST(IntervalTimers, TheSignalGoesToTheMainThreadIfThatDoesNotBlockIt) {
  static std::atomic<pid_t> handled_by;
  signal(SIGALRM, [](int /*signal*/) { handled_by = gettid(); });
  const Pipe started;
  const Pipe finished;
  const std::jthread other([&] {
    WriteAll(started.writer(), "x");
    ReadSome(finished.reader());
  });
  ReadSome(started.reader());
  for (int round = 0; round < 20; ++round) {
    handled_by = 0;
    ualarm(1000 + 100 * round, 0);
    while (handled_by == 0) poll(nullptr, 0, 10);
    EXPECT_EQ(handled_by, getpid());
  }
  WriteAll(finished.writer(), "x");
}

}  // namespace
}  // namespace simverbs::deterministic_test
