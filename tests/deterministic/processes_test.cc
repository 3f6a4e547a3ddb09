// Processes, signals and timers.
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include <atomic>
#include <filesystem>
#include <utility>

#include "deterministic/fixture.h"

namespace simverbs::deterministic_test {
namespace {

std::atomic<int> last_sender = 0;

void Handle(int number, int flags) {
  struct sigaction action {};
  action.sa_sigaction = [](int /*number*/, siginfo_t* info, void* /*context*/) {
    last_sender = info->si_pid;
  };
  action.sa_flags = SA_SIGINFO | flags;
  sigaction(number, &action, nullptr);
}

// Blocks a signal for as long as it lives.
struct Blocked {
  explicit Blocked(int number) {
    sigemptyset(&set);
    sigaddset(&set, number);
    sigprocmask(SIG_BLOCK, &set, &before);
  }
  ~Blocked() { sigprocmask(SIG_SETMASK, &before, nullptr); }

  sigset_t set{};
  sigset_t before{};
};

TEST(Processes, ParentAndChildAgreeOnTheirIds) {
  const Pipe pipe;
  const pid_t child = InChild([&] {
    WriteAll(pipe.writer(), std::to_string(getpid()) + " " + std::to_string(getppid()) + " " +
                                std::filesystem::read_symlink("/proc/self").string());
    return 7;
  });
  const std::string id = std::to_string(child);
  EXPECT_EQ(ReadSome(pipe.reader()), id + " " + std::to_string(getpid()) + " " + id);
  siginfo_t info{};
  ASSERT_EQ(waitid(P_PID, child, &info, WEXITED), 0);
  EXPECT_EQ(info.si_pid, child);
  EXPECT_EQ(info.si_status, 7);
}

TEST(Processes, SpawnSaysThatAProgramIsMissingAndRunsOneWithNoEnvironment) {
  pid_t child = 0;
  std::array<std::string, 3> words = {"sh", "-c", "exit $(echo 3 | cat)"};
  const std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data()};
  EXPECT_EQ(posix_spawn(&child, "/no/such/program", nullptr, nullptr, arguments.data(), environ),
            ENOENT);
  ASSERT_EQ(posix_spawn(&child, "/bin/sh", nullptr, nullptr, arguments.data(), &arguments[3]), 0);
  EXPECT_EQ(WEXITSTATUS(WaitStatusOf(child)), 3);
}

TEST(Processes, AnExecFromASecondThreadEndsTheFirst) {
  const pid_t child = InChild([] {
    const std::jthread thread([] { execl("/bin/sh", "sh", "-c", "exit 4", nullptr); });
    return pause();
  });
  EXPECT_EQ(WEXITSTATUS(WaitStatusOf(child)), 4);
}

TEST(Processes, AChildCanBeStoppedContinuedAndKilledWithItsGroup) {
  const pid_t child = InChild([] { return pause(); });
  setpgid(child, child);
  EXPECT_EQ(getpgid(child), child);
  kill(child, SIGSTOP);
  EXPECT_TRUE(WIFSTOPPED(WaitStatusOf(child, WUNTRACED)));
  kill(child, SIGCONT);
  EXPECT_TRUE(WIFCONTINUED(WaitStatusOf(child, WCONTINUED)));
  kill(-child, SIGKILL);
  EXPECT_EQ(WTERMSIG(WaitStatusOf(child)), SIGKILL);
}

TEST(Processes, AChildDiesWithItsParentIfItAsksTo) {
  Pipe alive;
  const pid_t child = InChild([] {
    const Pipe ready;
    InChild([&] {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      WriteAll(ready.writer(), "x");
      return pause();
    });
    return ReadSome(ready.reader()) == "x" ? 0 : 1;
  });
  close(std::exchange(alive.ends[1], -1));
  EXPECT_EQ(ReadSome(alive.reader()), "");
  EXPECT_EQ(WaitStatusOf(child), 0);
}

TEST(Processes, EachEndOfAFifoWaitsForTheOther) {
  const std::string path = testing::TempDir() + "fifo" + std::to_string(getpid());
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const pid_t child = InChild([&] {
    WriteAll(open(path.c_str(), O_WRONLY), "through");
    return 0;
  });
  const int fifo = open(path.c_str(), O_RDONLY);
  EXPECT_EQ(ReadSome(fifo), "through");
  EXPECT_EQ(WaitStatusOf(child), 0);
  close(fifo);
  unlink(path.c_str());
}

TEST(Processes, ALockOnAFileIsHadOnceItsHolderLetsGo) {
  const int first = memfd_create("locked", 0);
  const int second = open(("/proc/self/fd/" + std::to_string(first)).c_str(), O_RDONLY);
  ASSERT_EQ(flock(first, LOCK_EX), 0);
  std::atomic<bool> released = false;
  const auto holder = Soon([&] {
    released = true;
    close(first);
  });
  EXPECT_EQ(flock(second, LOCK_EX), 0);
  EXPECT_TRUE(released);
  close(second);
}

TEST(Signals, AReadIsInterruptedOrRestartedAsTheActionSays) {
  for (const int flags : {0, SA_RESTART}) {
    Handle(SIGUSR1, flags);
    const Pipe pipe;
    const pid_t child = InChild([&] {
      // Without SA_RESTART it goes on until the parent has had enough.
      for (int i = 0; flags == 0 || i < 3; ++i) {
        usleep(2000);
        kill(getppid(), SIGUSR1);
      }
      WriteAll(pipe.writer(), "late");
      return 0;
    });
    EXPECT_EQ(ReadSome(pipe.reader()), flags == 0 ? "errno " + std::to_string(EINTR) : "late");
    EXPECT_EQ(last_sender, child);
    Handle(SIGUSR1, SA_RESTART);
    kill(child, SIGKILL);
    WaitStatusOf(child);
  }
}

TEST(Signals, ABlockedOneIsTakenUnderTheMaskOfAWait) {
  Handle(SIGUSR1, 0);
  const Blocked blocked(SIGUSR1);
  raise(SIGUSR1);
  last_sender = 0;
  EXPECT_EQ(ppoll(nullptr, 0, nullptr, &blocked.before), -1);
  EXPECT_EQ(last_sender, getpid());
  const auto sender = Soon([] { kill(getpid(), SIGUSR1); });
  siginfo_t info{};
  EXPECT_EQ(sigwaitinfo(&blocked.set, &info), SIGUSR1);
  EXPECT_EQ(info.si_pid, getpid());
}

TEST(Signals, ASignalfdInAnEpollTellsOfAChild) {
  const pid_t watcher = InChild([] {
    const Blocked blocked(SIGCHLD);
    const int fd = signalfd(-1, &blocked.set, 0);
    const int epoll = epoll_create1(0);
    epoll_event event{EPOLLIN, {}};
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    const pid_t child = InChild([] { return usleep(5000); });
    signalfd_siginfo info{};
    if (epoll_wait(epoll, &event, 1, -1) != 1 || read(fd, &info, sizeof info) < 0) return 1;
    return static_cast<pid_t>(info.ssi_pid) == child ? 0 : 2;
  });
  EXPECT_EQ(WaitStatusOf(watcher), 0);
}

TEST(Signals, AProgramCanBlockAllAndHandleItsOwnFaults) {
  static sigjmp_buf back;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  EXPECT_GT(getppid(), 0);
  EXPECT_GT(__builtin_ia32_rdtsc(), 0);
  sigprocmask(SIG_SETMASK, &before, &all);
  EXPECT_TRUE(sigismember(&all, SIGSYS));

  for (const int number : {SIGSEGV, SIGSEGV, SIGSYS, SIGTRAP}) {
    const auto old = signal(number, [](int caught) { siglongjmp(back, caught); });
    const int caught = sigsetjmp(back, 1);
    if (caught == 0 && number == SIGSEGV) *static_cast<volatile int*>(MAP_FAILED) = 0;
    if (caught == 0) raise(number);
    EXPECT_EQ(caught, number);
    signal(number, old);
  }
}

TEST(Timers, ATimerfdCountsItsExpirations) {
  const int fd = timerfd_create(CLOCK_MONOTONIC, 0);
  const itimerspec every_millisecond{{0, 1'000'000}, {0, 1'000'000}};
  const auto start = Clock::now();
  ASSERT_EQ(timerfd_settime(fd, 0, &every_millisecond, nullptr), 0);
  uint64_t count = 0;
  ASSERT_EQ(read(fd, &count, sizeof count), sizeof count);
  EXPECT_GE(Clock::now() - start, count * 1ms);
  std::this_thread::sleep_for(5ms);
  ASSERT_EQ(read(fd, &count, sizeof count), sizeof count);
  EXPECT_GE(count, 5);
  close(fd);
}

TEST(Timers, APosixTimerStartsAThread) {
  const pid_t child = InChild([] {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD;
    event.sigev_value.sival_int = 9;
    event.sigev_notify_function = [](sigval value) { _exit(value.sival_int); };
    timer_t timer{};
    const itimerspec once{{}, {0, 2'000'000}};
    timer_create(CLOCK_REALTIME, &event, &timer);
    timer_settime(timer, 0, &once, nullptr);
    return pause();
  });
  EXPECT_EQ(WEXITSTATUS(WaitStatusOf(child)), 9);
}

TEST(Timers, AnAlarmLastsThroughAnExec) {
  const pid_t child = InChild([] {
    signal(SIGALRM, SIG_DFL);
    ualarm(20'000, 0);
    return execlp("sleep", "sleep", "1000", nullptr);
  });
  EXPECT_EQ(WTERMSIG(WaitStatusOf(child)), SIGALRM);
}

}  // namespace
}  // namespace simverbs::deterministic_test
