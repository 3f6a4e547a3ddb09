// Futexes, and what a thread may assume about its stack, its registers and its addresses.
#include <linux/futex.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <algorithm>
#include <vector>

#include <atomic>

#include "differential/behaviours/fixture.h"

namespace simverbs::deterministic_test {
namespace {

TEST(Futexes, AnOwnerThatWroteItsIdCanUnlockOneWithPriorityInheritance) {
  pid_t word = gettid();
  EXPECT_EQ(ErrorOf(syscall(SYS_futex, &word, FUTEX_UNLOCK_PI_PRIVATE, 0, 0, 0, 0)), 0);
  EXPECT_EQ(word, 0);
}

TEST(Futexes, AWakeWithAnOperationChangesTheSecondWord) {
  int first = 0;
  int second = 4;
  const int add_three = FUTEX_OP(FUTEX_OP_ADD, 3, FUTEX_OP_CMP_EQ, 4);
  EXPECT_EQ(syscall(SYS_futex, &first, FUTEX_WAKE_OP_PRIVATE, 1, 1, &second, add_three), 0);
  EXPECT_EQ(second, 7);
}

// Abseil and libunwind find out in this way whether an address can be read.
TEST(SystemCalls, SigprocmaskReadsItsSetBeforeItChecksTheOperation) {
  const auto probe = [](const void* address) {
    return ErrorOf(syscall(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(uint64_t)));
  };
  const uint64_t readable = 0;
  EXPECT_EQ(probe(&readable), EINVAL);
  EXPECT_EQ(probe(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), EFAULT);
}

TEST(SystemCalls, TheyUseNoneOfTheStackOfTheirCaller) {
  constexpr int kBelow = 64 * 1024;
  constexpr int kStack = 1024;
  std::vector<char> memory(kBelow + kStack, 'x');
  const auto call = [] { syscall(SYS_getppid); };
  // The dynamic linker needs a large stack for the first call of a function.
  call();
  ucontext_t caller;
  ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = {&memory[kBelow], 0, kStack};
  fiber.uc_link = &caller;
  makecontext(&fiber, call, 0);
  ASSERT_EQ(swapcontext(&caller, &fiber), 0);
  EXPECT_EQ(std::count(memory.begin(), memory.begin() + kBelow, 'x'), kBelow);
}

TEST(Spins, ALoopThatCountsInTheUpperHalfOfAnAvxRegisterIsNotOne) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "this processor has no AVX";
  std::array<double, 4> counters{0, 0, 0, -2e8};
  const std::array<double, 4> steps{0, 0, 0, 1};
  // In assembly, so that no memory and no other register changes. It ends when no lane is negative.
  asm volatile(
      "vmovupd %0, %%ymm0\n"
      "1: vaddpd %1, %%ymm0, %%ymm0\n"
      "vtestpd %%ymm0, %%ymm0\n"
      "jnz 1b\n"
      "vmovupd %%ymm0, %0\n"
      "vzeroupper"
      : "+m"(counters)
      : "m"(steps)
      : "xmm0", "cc");
  EXPECT_EQ(counters[3], 0);
}

TEST(Spins, ALoopThatTakesALockInEachRoundLetsOthersRun) {
  static std::atomic<bool> is_locked = false;
  static bool is_done = false;
  const auto locked = [](auto action) {
    while (is_locked.exchange(true)) continue;
    const bool result = action();
    is_locked = false;
    return result;
  };
  const auto setter = Soon([&] { locked([] { return is_done = true; }); });
  while (!locked([] { return is_done; })) continue;
}

}  // namespace
}  // namespace simverbs::deterministic_test
