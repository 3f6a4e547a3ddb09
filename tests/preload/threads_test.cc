// Descriptors, blocking calls and the pump.
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <thread>

#include "preload/fixture.h"

namespace {

// A thread that wants its yields counted says where.
thread_local std::atomic<int>* counted_yields = nullptr;

}  // namespace

extern "C" int sched_yield() noexcept {
  if (counted_yields != nullptr) ++*counted_yields;
  return static_cast<int>(syscall(SYS_sched_yield));
}

namespace simverbs::preload {
namespace {

class Threads : public Pair {
 protected:
  int ReadEvent(bool acknowledge = true) {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    const int result = ibv_get_cq_event(a.channel, &cq, &context);
    EXPECT_TRUE(result != 0 || (cq == a.cq && context == &a));
    if (result == 0 && acknowledge) ibv_ack_cq_events(cq, 1);
    return result;
  }

  void Notify() {
    ASSERT_EQ(ibv_req_notify_cq(a.cq, 0), 0);
    ASSERT_EQ(Write(), 0);
  }
};

TEST_F(Threads, CanSpinOnMemoryWithNoFurtherCall) {
  a.memory[0] = 1;
  ASSERT_EQ(Write(), 0);
  EXPECT_TRUE(Eventually([&] { return std::atomic_ref(b.memory[0]).load() == 1; }));
}

TEST_F(Threads, YieldWhileTheyWaitForASpinLock) {
  pthread_spinlock_t lock{};
  ASSERT_EQ(pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE), 0);
  ASSERT_EQ(pthread_spin_lock(&lock), 0);
  std::atomic<int> yields = 0;
  bool released = false;
  std::thread waiter([&] {
    counted_yields = &yields;
    EXPECT_EQ(pthread_spin_lock(&lock), 0);
    EXPECT_TRUE(released);
    pthread_spin_unlock(&lock);
  });
  EXPECT_TRUE(Eventually([&] { return yields > 2; }));
  released = true;
  pthread_spin_unlock(&lock);
  waiter.join();
  pthread_spin_destroy(&lock);
}

TEST_F(Threads, CanPollAChannelThatDoesNotBlock) {
  fcntl(a.channel->fd, F_SETFL, O_NONBLOCK);
  EXPECT_EQ(ReadEvent(), -1);
  EXPECT_EQ(errno, EAGAIN);
  Notify();
  ASSERT_TRUE(IsReadable(a.channel->fd, 60'000));
  EXPECT_EQ(ReadEvent(), 0);
  EXPECT_FALSE(IsReadable(a.channel->fd, 0));
}

TEST_F(Threads, GetAnEdgeForEachEvent) {
  const int poller = epoll_create1(0);
  epoll_event event{EPOLLIN | EPOLLET, {}};
  epoll_ctl(poller, EPOLL_CTL_ADD, a.channel->fd, &event);
  for (int i = 0; i < 2; ++i) {
    Notify();
    EXPECT_EQ(epoll_wait(poller, &event, 1, 60'000), 1);
  }
  close(poller);
}

TEST_F(Threads, CanBeCancelledWhileTheyBlock) {
  pthread_t thread{};
  const auto block = [](void* channel) -> void* {
    static ibv_cq* cq;
    static void* context;
    ibv_get_cq_event(static_cast<ibv_comp_channel*>(channel), &cq, &context);
    return nullptr;
  };
  pthread_create(&thread, nullptr, block, a.channel);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  Notify();
  EXPECT_EQ(ReadEvent(), 0);
}

TEST_F(Threads, WaitInADestroyUntilEventsAreAcknowledged) {
  Notify();
  ASSERT_EQ(ReadEvent(false), 0);
  ASSERT_EQ(ibv_destroy_qp(std::exchange(a.qp, nullptr)), 0);
  ibv_cq* cq = std::exchange(a.cq, nullptr);
  std::atomic<bool> acknowledged = false;
  const std::jthread destroyer([&] {
    EXPECT_EQ(ibv_destroy_cq(cq), 0);
    EXPECT_TRUE(acknowledged);
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  acknowledged = true;
  ibv_ack_cq_events(cq, 1);
}

TEST_F(Threads, ShareTheirObjectsWithTheChildOfAFork) {
  const pid_t child = fork();
  if (child == 0) {
    Notify();
    _exit(a.NextStatus());
  }
  int status = 1;
  waitpid(child, &status, 0);
  ASSERT_EQ(status, 0);
  EXPECT_EQ(ReadEvent(), 0);
  ASSERT_EQ(Write(), 0);
  EXPECT_EQ(a.NextStatus(), IBV_WC_SUCCESS);
}

TEST_F(Threads, CanEachHaveTheirOwnTraffic) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      Side sender(0);
      Side receiver(1);
      sender.ConnectTo(receiver);
      receiver.ConnectTo(sender);
      for (char i = 1; i < 100; ++i) {
        sender.memory[0] = i;
        ASSERT_EQ(receiver.Receive() + sender.Post(IBV_WR_SEND), 0);
        ASSERT_EQ(receiver.NextStatus(), IBV_WC_SUCCESS);
        ASSERT_EQ(sender.NextStatus(), IBV_WC_SUCCESS);
        ASSERT_EQ(receiver.memory[64], i);
      }
    });
  }
}

}  // namespace
}  // namespace simverbs::preload
