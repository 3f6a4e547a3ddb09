// Runs seeded sequences of system calls, and prints a log of their results.
//
//   sequences real|virtual FIRST_SEED COUNT [STEP...]
//
// The first word names the kind of time that the program runs in. With steps, only those are run.
// It binds fixed ports on loopback, so give it a network namespace of its own.
#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <set>

#include "differential/sequences/addresses.h"
#include "differential/sequences/families.h"

namespace simverbs::sequences {
namespace {

constexpr int kSteps = 40;
constexpr int kOpeningSteps = 4;

void Require(bool succeeded, const char* call) {
  if (succeeded) return;
  std::perror(call);
  std::exit(2);
}

// Linux then keeps all of the process's packets in one queue, and its timers in another.
void PinToOneProcessor() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  Require(sched_setaffinity(0, sizeof one, &one) == 0, "sched_setaffinity");
}

// Linux usually delivers a packet on loopback before the call that sent it returns, but under load
// it may leave that to a kernel thread. A datagram to ourselves arrives after all that was queued
// before it. The longest exchange has four packets.
std::function<void()> SettleInRealTime() {
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  Address address = InetAddress(AF_INET, "127.0.0.1", 1999);
  Require(bind(fd, address.get(), address.size) == 0, "bind");
  Require(connect(fd, address.get(), address.size) == 0, "connect");
  return [fd] {
    for (int packet = 0; packet < 4; ++packet) {
      char byte = 0;
      Require(write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1, "settling");
    }
  };
}

void SettleInVirtualTime() { usleep(1000); }

// Each sequence draws on a few families, so that its steps meet the same descriptors again.
Family ChooseFamilies(Sequence& sequence) {
  Family chosen;
  const auto add = [&chosen](const Family& family) {
    chosen.openings.insert(chosen.openings.end(), family.openings.begin(), family.openings.end());
    chosen.actions.insert(chosen.actions.end(), family.openings.begin(), family.openings.end());
    chosen.actions.insert(chosen.actions.end(), family.actions.begin(), family.actions.end());
  };
  for (int count = sequence.OneOf({1, 1, 2}); count > 0; --count) {
    add(sequence.OneOf({TcpFamily, TcpFamily, TcpFamily, TcpFamily, UdpFamily, UdpFamily,
                        UnixFamily, TimerFamily, SignalFamily, FutexFamily})());
  }
  if (!sequence.OneIn(4)) add(DescriptorFamily());
  if (sequence.OneIn(2)) add(WaitFamily());
  if (sequence.OneIn(10)) add(ForkFamily());
  return chosen;
}

void RunOneOf(Sequence& sequence, const std::vector<Action>& actions) {
  int total = 0;
  for (const Action& action : actions) total += action.weight;
  int ticket = sequence.Below(total);
  for (const Action& action : actions) {
    ticket -= action.weight;
    if (ticket < 0) return action.run(sequence);
  }
}

void RunSequence(Sequence& sequence, const std::set<int>& only_steps) {
  ResetSignals();
  sequence.BeginStep(0);
  const Family families = ChooseFamilies(sequence);
  for (int step = 1; step <= kSteps; ++step) {
    if (!only_steps.empty() && !only_steps.contains(step)) continue;
    sequence.BeginStep(step);
    RunOneOf(sequence, step <= kOpeningSteps ? families.openings : families.actions);
    LogHandledSignals(sequence);
    LogChangesOfReadiness(sequence);
  }
  ResetTimers();
  ResetFutexes();
}

}  // namespace
}  // namespace simverbs::sequences

int main(int argc, char** argv) {
  using namespace simverbs::sequences;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 3 || (words[0] != "real" && words[0] != "virtual")) {
    std::fputs("usage: sequences real|virtual FIRST_SEED COUNT [STEP...]\n", stderr);
    return 2;
  }
  const uint64_t first = std::stoull(words[1]);
  const uint64_t count = std::stoull(words[2]);
  std::set<int> only_steps;
  for (const std::string& word : std::span(words).subspan(3)) only_steps.insert(std::stoi(word));

  std::function<void()> settle = SettleInVirtualTime;
  if (words[0] == "real") {
    PinToOneProcessor();
    settle = SettleInRealTime();
  }
  // The log of a single sequence shows the last call before a crash or a hang.
  if (count == 1) std::setvbuf(stdout, nullptr, _IOLBF, 0);
  for (uint64_t seed = first; seed < first + count; ++seed) {
    std::printf("seed %s\n", std::to_string(seed).c_str());
    std::fflush(stdout);
    Sequence sequence(seed, settle);
    RunSequence(sequence, only_steps);
  }
  return 0;
}
