// Small programs for this folder's Python tests. The argument chooses one.
#include <fcntl.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>

namespace {

using namespace std::chrono_literals;

// Three threads add their letters to one string, in whatever order they get to.
std::string Interleave() {
  std::mutex mutex;
  std::string order;
  const auto add = [&](char letter) {
    for (int i = 0; i < 40; ++i) {
      getppid();
      const std::lock_guard lock(mutex);
      order += letter;
    }
  };
  std::array<std::thread, 3> threads = {std::thread(add, 'a'), std::thread(add, 'b'),
                                        std::thread(add, 'c')};
  for (std::thread& thread : threads) thread.join();
  return order;
}

void Race() { std::puts(Interleave().c_str()); }

void ShowChance() {
  uint64_t from_call = 0;
  uint64_t from_file = 0;
  if (getrandom(&from_call, sizeof from_call, 0) < 0 ||
      read(open("/dev/urandom", O_RDONLY), &from_file, sizeof from_file) < 0)
    std::abort();
  std::printf("%lx %lx %lx %x\n", from_call, from_file,
              *reinterpret_cast<uint64_t*>(getauxval(AT_RANDOM)), std::random_device()());
}

void ShowMachine() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::printf("pid %d, processor %d of %u, counter %llu, used %ld us\n", getpid(), sched_getcpu(),
              std::thread::hardware_concurrency(), __builtin_ia32_rdtsc(), usage.ru_utime.tv_usec);
}

void LockBoth(std::mutex& first, std::mutex& second) {
  first.lock();
  std::this_thread::sleep_for(1ms);
  second.lock();  // The line of the deadlock.
}

void Deadlock() {
  std::mutex left;
  std::mutex right;
  const std::jthread other([&] { LockBoth(left, right); });
  LockBoth(right, left);
}

void SpinForEver() {
  const std::atomic<bool> never = false;
  while (!never) continue;
}

void CountTurnsOfASpin() {
  std::atomic<bool> flag = false;
  const std::jthread setter([&] {
    std::this_thread::sleep_for(1ms);
    flag = true;
  });
  static volatile uint64_t turns = 0;
  while (!flag) turns = turns + 1;
  std::puts("it ended");
}

void ComputeForEver() {
  for (volatile uint64_t count = 1; count != 0;) count = count + 1;
}

void UseSemaphore() { syscall(SYS_semop, -1, nullptr, 0); }

void MakeUnknownCall() { syscall(999); }

void Fail(const std::string& order) {
  std::printf("order %s at %lld\n", order.c_str(),
              static_cast<long long>(std::chrono::steady_clock::now().time_since_epoch().count()));
  std::fflush(stdout);
  *reinterpret_cast<volatile int*>(order.size()) = 1;
}

// It does each thing that we trap by a signal, and then crashes.
void Crash() {
  std::atomic<bool> flag = false;
  const std::jthread setter([&] {
    std::this_thread::sleep_for(1ms);
    flag = true;
  });
  while (!flag) continue;
  ShowMachine();
  Fail(Interleave());
}

// Writes as an event loop does, and then tells the time.
void Flood() {
  const std::string line(1000, 'x');
  fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
  const int epoll = epoll_create1(0);
  epoll_event event{EPOLLOUT, {}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, STDOUT_FILENO, &event);
  for (int lines = 0; lines < 300;) {
    epoll_wait(epoll, &event, 1, -1);
    if (write(STDOUT_FILENO, line.data(), line.size()) > 0) ++lines;
  }
  std::fprintf(stderr, "%llu\n", __builtin_ia32_rdtsc());
}

void Leak() {
  std::thread([] { std::printf("%d\n", *new int(1)); }).join();
  std::thread(pause).detach();
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)()> programs = {
      {"chance", ShowChance},       {"compute", ComputeForEver},
      {"count", CountTurnsOfASpin}, {"crash", Crash},
      {"deadlock", Deadlock},       {"semaphore", UseSemaphore},
      {"unknown", MakeUnknownCall}, {"leak", Leak},
      {"machine", ShowMachine},     {"race", Race},
      {"spin", SpinForEver},        {"flood", Flood}};
  programs.at(argv[1])();
}
