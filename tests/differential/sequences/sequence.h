// A sequence is a few dozen steps that a seed chooses. Each step makes a call or a few, and prints
// them with their results. This class holds what the steps share. Only the main thread uses it.
//
// The log must be the same on every run on Linux, however busy the machine is. So no step blocks
// on something that may not happen, fills a buffer, or prints a time or an ephemeral port.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace simverbs::sequences {

// Each kind is a bit, so that a step can ask for a descriptor of any of several.
enum Kind : unsigned {
  kTcp = 1,
  kUdp = 2,
  kUnix = 4,
  kPipe = 8,
  kEventfd = 16,
  kTimerfd = 32,
  kSignalfd = 64,
  kEpoll = 128,
};
constexpr unsigned kSockets = kTcp | kUdp | kUnix;
constexpr unsigned kAnyKind = ~0U;

struct Descriptor {
  std::string name;  // Its kind and the step that made it, such as "tcp7".
  int fd = -1;
  Kind kind = kTcp;
  int domain = 0;     // Of a socket. For a timerfd, its clock.
  uint32_t id = 0;    // Never used again in the sequence.
  uint32_t file = 0;  // Duplicates have the same.
  int events = -1;    // What poll last said.
};

struct Constant {
  int value;
  const char* name;
};
#define NAMED(constant) (::simverbs::sequences::Constant{static_cast<int>(constant), #constant})

// The number, or the name of errno if it is negative.
std::string Outcome(long result);
std::string NameOf(int value, std::span<const Constant> constants);
std::string NamesOfBits(unsigned bits, std::span<const Constant> constants);

class Sequence {
 public:
  // A step makes at most this many descriptors.
  static constexpr int kIdsPerStep = 4;

  // `settle` returns once every packet that has been sent, and its answers, have arrived.
  Sequence(uint64_t seed, std::function<void()> settle);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence();

  // Each step has its own stream of random numbers, so it chooses the same when others are left
  // out.
  void BeginStep(int step);
  int Below(size_t limit);
  bool OneIn(int count) { return Below(count) == 0; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  // A descriptor of one of the kinds. Leaving out a step that made another does not change it.
  std::optional<Descriptor> Pick(unsigned kinds);

  // Takes over `fd`. `original` is the descriptor that it duplicates, if any.
  Descriptor Add(Kind kind, int fd, int domain = 0, const Descriptor* original = nullptr);
  void Close(const Descriptor& descriptor);
  // Forgets a descriptor that a call has closed.
  void Remove(const Descriptor& descriptor);
  std::vector<Descriptor>& descriptors() { return descriptors_; }
  std::string NameOfId(uint32_t id) const {
    return names_.at(id / kIdsPerStep).at(id % kIdsPerStep);
  }

  // Prints a line of the log.
  template <typename... Parts>
  void Log(const Parts&... parts) const {
    Print(absl::StrCat(parts...));
  }
  void Settle() const { settle_(); }

  uint64_t seed() const { return seed_; }
  int step() const { return step_; }

  // Fewer than TCP's first congestion window, and than the queue of a Unix datagram socket.
  int sends_left = 9;
  bool has_connected_from_a_fixed_port = false;

 private:
  void Print(const std::string& line) const;

  const uint64_t seed_;
  const std::function<void()> settle_;
  int step_ = 0;
  uint64_t random_ = 0;
  std::vector<Descriptor> descriptors_;
  std::vector<std::vector<std::string>> names_;  // Of the descriptors that each step made.
};

// One kind of step. It does nothing if it finds no descriptor to work on.
struct Action {
  void (*run)(Sequence&);
  int weight;
};

// The action that makes `call` on a descriptor of one of the kinds.
template <unsigned kinds, void (*call)(Sequence&, const Descriptor&)>
void On(Sequence& sequence) {
  if (const std::optional<Descriptor> descriptor = sequence.Pick(kinds))
    call(sequence, *descriptor);
}

struct Family {
  std::vector<Action> openings;  // They make descriptors, so a sequence begins with some.
  std::vector<Action> actions;
};

}  // namespace simverbs::sequences
