// Threads, futexes and spins.
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>

#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "deterministic/fixture.h"

namespace simverbs::deterministic_test {
namespace {

template <typename T>
T* MapShared(int fd = -1) {
  return static_cast<T*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE,
                              MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0));
}

TEST(Threads, TakeTurnsByAConditionVariable) {
  std::mutex mutex;
  std::condition_variable changed;
  std::string order;
  {
    std::vector<std::jthread> threads(4);
    for (size_t id = 0; id < threads.size(); ++id) {
      threads[id] = std::jthread([&, id] {
        for (int round = 0; round < 3; ++round) {
          std::unique_lock lock(mutex);
          changed.wait(lock, [&] { return order.size() % 4 == id; });
          order += static_cast<char>('a' + id);
          changed.notify_all();
        }
      });
    }
  }
  EXPECT_EQ(order, "abcdabcdabcd");
}

TEST(Threads, ATimedWaitEndsNoEarlierThanItsTime) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  const auto start = Clock::now();
  EXPECT_FALSE(std::condition_variable().wait_for(lock, 10ms, [] { return false; }));
  EXPECT_FALSE(std::condition_variable().wait_until(lock, std::chrono::system_clock::now() + 10ms,
                                                    [] { return false; }));
  EXPECT_GE(Clock::now() - start, 20ms);
}

TEST(Threads, ANewOneHasItsParentsRoundingAndAnIdOfItsOwn) {
  std::fesetround(FE_UPWARD);
  std::jthread([] {
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_NE(gettid(), getpid());
    EXPECT_EQ(access(("/proc/self/task/" + std::to_string(gettid())).c_str(), F_OK), 0);
    EXPECT_EQ(pthread_setname_np(pthread_self(), "worker"), 0);
  }).join();
  std::fesetround(FE_TONEAREST);
}

TEST(Threads, OneThatWaitsInAReadCanBeCancelled) {
  static const Pipe pipe;
  static bool cleaned_up = false;
  pthread_t thread{};
  const auto body = [](void* /*unused*/) -> void* {
    const std::shared_ptr<void> guard(nullptr, [](void* /*null*/) { cleaned_up = true; });
    ReadSome(pipe.reader());
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, nullptr, body, nullptr), 0);
  std::this_thread::sleep_for(5ms);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  EXPECT_TRUE(cleaned_up);
}

TEST(Futexes, ASemaphoreWorksBetweenMappingsAtDifferentAddresses) {
  const int file = memfd_create("shared", 0);
  ASSERT_EQ(ftruncate(file, 4096), 0);
  auto* semaphore = MapShared<sem_t>(file);
  sem_init(semaphore, 1, 0);
  const pid_t child = InChild([&] { return sem_wait(MapShared<sem_t>(file)); });
  std::this_thread::sleep_for(5ms);
  sem_post(semaphore);
  EXPECT_EQ(WaitStatusOf(child), 0);
  close(file);
}

TEST(Futexes, AWaitChecksTheValueAndAWakeCountsItsWaiters) {
  int word = 1;
  EXPECT_EQ(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, nullptr), -1);
  EXPECT_EQ(errno, EAGAIN);
  EXPECT_EQ(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1), 0);
  const std::jthread waiter(
      [&] { EXPECT_EQ(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, nullptr), 0); });
  long woken = 0;
  while (woken == 0) woken = syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 5);
  EXPECT_EQ(woken, 1);
}

TEST(Futexes, ARobustMutexOutlivesItsOwnerWithOrWithoutPriorityInheritance) {
  for (const int protocol : {PTHREAD_PRIO_NONE, PTHREAD_PRIO_INHERIT}) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    auto* mutex = MapShared<pthread_mutex_t>();
    pthread_mutex_init(mutex, &attributes);
    const Pipe locked;
    const pid_t child = InChild([&] {
      pthread_mutex_lock(mutex);
      WriteAll(locked.writer(), "x");
      return usleep(5000);
    });
    ReadSome(locked.reader());
    EXPECT_EQ(pthread_mutex_lock(mutex), EOWNERDEAD);
    pthread_mutex_consistent(mutex);
    EXPECT_EQ(pthread_mutex_unlock(mutex), 0);
    EXPECT_EQ(WaitStatusOf(child), 0);
  }
}

TEST(Spins, TwoProcessesPassABallThroughMemoryAlone) {
  auto& ball = *MapShared<std::atomic<int>>();
  const auto play = [&](int first) {
    for (int turn = first; turn < 20; turn += 2) {
      while (ball != turn) continue;
      ball = turn + 1;
    }
    return 0;
  };
  const pid_t child = InChild([&] { return play(1); });
  play(0);
  EXPECT_EQ(WaitStatusOf(child), 0);
  EXPECT_EQ(ball, 20);
}

TEST(Spins, AHomeMadeLockIsReleasedByASleeper) {
  std::atomic<bool> lock = true;
  const auto holder = Soon([&] { lock = false; });
  while (lock.exchange(true)) __builtin_ia32_pause();
  EXPECT_TRUE(lock);
}

TEST(Spins, ALoopThatTakesAMutexToLookAtAFlagLetsItBeSet) {
  std::mutex mutex;
  bool flag = false;
  const auto setter = Soon([&] {
    const std::lock_guard lock(mutex);
    flag = true;
  });
  bool seen = false;
  while (!seen) {
    const std::lock_guard lock(mutex);
    seen = flag;
  }
  EXPECT_TRUE(flag);
}

TEST(Spins, ALoopEndsWhenAHandlerSetsItsFlag) {
  static volatile sig_atomic_t flag = 0;
  signal(SIGALRM, [](int number) { flag = number; });
  ualarm(5000, 0);
  while (flag == 0) continue;
  EXPECT_EQ(flag, SIGALRM);
}

}  // namespace
}  // namespace simverbs::deterministic_test
