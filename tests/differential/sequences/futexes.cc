// Steps on two futex words, with threads that wait on them.
//
// Linux does not promise which of a word's waiters is woken, so all waiters are alike.
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <list>
#include <thread>

#include "differential/sequences/families.h"

namespace simverbs::sequences {
namespace {

struct Waiter {
  std::atomic<bool> is_woken = false;
  std::jthread thread;
};

constexpr int kWaitersBits = 2;

std::array<int, 2> words;
std::list<Waiter> waiters;

// `limit` is a second count, or the address of a timeout.
long Futex(int* word, int operation, int value, intptr_t limit = 0, int* other = nullptr,
           int last = 0) {
  return syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, limit, other, last);
}

// Joins that many waiters, once they have woken, and returns the outcome of the call.
std::string CollectWoken(long count) {
  std::string text = Outcome(count);
  const auto is_woken = [](const Waiter& waiter) { return waiter.is_woken.load(); };
  while (std::count_if(waiters.begin(), waiters.end(), is_woken) < count) usleep(10);
  waiters.remove_if(is_woken);
  return text;
}

long CountWaiters(int& word) { return Futex(&word, FUTEX_CMP_REQUEUE, 0, INT_MAX, &word, word); }

void StartWaiter(Sequence& sequence) {
  if (waiters.size() == 3) return;
  const int word = sequence.Below(words.size());
  const long before = CountWaiters(words.at(word));
  Waiter& waiter = waiters.emplace_back();
  // The thread inherits this mask, so all signals go to the main thread.
  sigset_t all;
  sigset_t old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  waiter.thread = std::jthread([&waiter, word] {
    Futex(&words.at(word), FUTEX_WAIT_BITSET, words.at(word), 0, nullptr, kWaitersBits);
    waiter.is_woken = true;
  });
  pthread_sigmask(SIG_SETMASK, &old, nullptr);
  while (CountWaiters(words.at(word)) == before) usleep(10);
  sequence.Log("a thread waits on word", word, " with bits ", kWaitersBits);
}

void Wake(Sequence& sequence) {
  const int word = sequence.Below(words.size());
  const int count = sequence.OneOf({1, 1, 2, INT_MAX});
  sequence.Log("FUTEX_WAKE(word", word, ", ", count,
               ") = ", CollectWoken(Futex(&words.at(word), FUTEX_WAKE, count)));
}

void WakeByBits(Sequence& sequence) {
  const int word = sequence.Below(words.size());
  const int bits = sequence.Below(4);
  sequence.Log("FUTEX_WAKE_BITSET(word", word, ", 1, bits ", bits, ") = ",
               CollectWoken(Futex(&words.at(word), FUTEX_WAKE_BITSET, 1, 0, nullptr, bits)));
}

void Requeue(Sequence& sequence) {
  const int from = sequence.Below(words.size());
  const int to_wake = sequence.Below(2);
  const int to_move = sequence.OneOf({0, 1, INT_MAX});
  const int expected = words.at(from) + (sequence.OneIn(5) ? 1 : 0);
  const long result =
      Futex(&words.at(from), FUTEX_CMP_REQUEUE, to_wake, to_move, &words.at(1 - from), expected);
  const std::string outcome = Outcome(result);
  sequence.Log("FUTEX_CMP_REQUEUE(word", from, ", wake ", to_wake, ", move ", to_move, ", expect ",
               expected, ") = ", outcome);
  if (result > 0) CollectWoken(to_wake);
}

void WakeWithAnOperation(Sequence& sequence) {
  const Constant operation =
      sequence.OneOf({NAMED(FUTEX_OP_SET), NAMED(FUTEX_OP_ADD), NAMED(FUTEX_OP_OR),
                      NAMED(FUTEX_OP_ANDN), NAMED(FUTEX_OP_XOR)});
  const Constant comparison =
      sequence.OneOf({NAMED(FUTEX_OP_CMP_EQ), NAMED(FUTEX_OP_CMP_NE), NAMED(FUTEX_OP_CMP_LT),
                      NAMED(FUTEX_OP_CMP_LE), NAMED(FUTEX_OP_CMP_GT), NAMED(FUTEX_OP_CMP_GE)});
  const int operand = sequence.Below(4);
  const int encoded = FUTEX_OP(operation.value, operand, comparison.value, 1);
  const std::string outcome =
      CollectWoken(Futex(words.data(), FUTEX_WAKE_OP, 1, 1, &words[1], encoded));
  sequence.Log("FUTEX_WAKE_OP(word0, word1, ", operation.name, " ", operand, ", ", comparison.name,
               " 1) = ", outcome, "; word1 is ", words[1]);
}

void WaitBriefly(Sequence& sequence) {
  const int word = sequence.Below(words.size());
  const int expected = sequence.Below(2);
  const timespec timeout{0, sequence.OneOf({0, 1000, -1})};
  const long result =
      Futex(&words.at(word), FUTEX_WAIT, expected, reinterpret_cast<intptr_t>(&timeout));
  sequence.Log("FUTEX_WAIT(word", word, ", expect ", expected, ", ", timeout.tv_nsec,
               " ns) = ", Outcome(result));
}

}  // namespace

void ResetFutexes() {
  if (!waiters.empty()) {
    for (int& word : words) Futex(&word, FUTEX_WAKE, INT_MAX);
  }
  waiters.clear();
  words = {};
}

Family FutexFamily() {
  return {{{StartWaiter, 8}},
          {{Wake, 3}, {WakeByBits, 3}, {Requeue, 4}, {WakeWithAnOperation, 3}, {WaitBriefly, 2}}};
}

}  // namespace simverbs::sequences
