#include "differential/sequences/sequence.h"

#include <unistd.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "absl/strings/str_join.h"

namespace simverbs::sequences {
namespace {

constexpr std::array kKindNames{"tcp",     "udp",     "unix",     "pipe",
                                "eventfd", "timerfd", "signalfd", "epoll"};

// A step of SplitMix64.
uint64_t Mix(uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

}  // namespace

std::string Outcome(long result) {
  return result < 0 ? strerrorname_np(errno) : std::to_string(result);
}

std::string NameOf(int value, std::span<const Constant> constants) {
  for (const Constant& constant : constants) {
    if (constant.value == value) return constant.name;
  }
  return std::to_string(value);
}

std::string NamesOfBits(unsigned bits, std::span<const Constant> constants) {
  std::vector<std::string> names;
  for (unsigned bit = 1; bit != 0; bit <<= 1) {
    if ((bits & bit) != 0) names.push_back(NameOf(static_cast<int>(bit), constants));
  }
  return names.empty() ? "0" : absl::StrJoin(names, "|");
}

Sequence::Sequence(uint64_t seed, std::function<void()> settle)
    : seed_(seed), settle_(std::move(settle)) {}

Sequence::~Sequence() {
  for (const Descriptor& descriptor : descriptors_) close(descriptor.fd);
}

void Sequence::BeginStep(int step) {
  step_ = step;
  random_ = Mix(Mix(seed_) + step);
  names_.resize(step + 1);
}

int Sequence::Below(size_t limit) {
  random_ = Mix(random_);
  return static_cast<int>(random_ % limit);
}

std::optional<Descriptor> Sequence::Pick(unsigned kinds) {
  // Rendezvous hashing: each candidate draws a number, and the highest wins.
  random_ = Mix(random_);
  std::optional<Descriptor> best;
  for (const Descriptor& candidate : descriptors_) {
    if ((candidate.kind & kinds) == 0) continue;
    if (!best || Mix(random_ ^ candidate.id) > Mix(random_ ^ best->id)) best = candidate;
  }
  return best;
}

Descriptor Sequence::Add(Kind kind, int fd, int domain, const Descriptor* original) {
  std::vector<std::string>& names = names_.back();
  const auto id = static_cast<uint32_t>(static_cast<size_t>(step_) * kIdsPerStep + names.size());
  const char* const prefix = kKindNames.at(std::countr_zero<unsigned>(kind));
  names.push_back(absl::StrCat(prefix, step_, std::string(names.size(), '\'')));
  return descriptors_.emplace_back(
      Descriptor{names.back(), fd, kind, domain, id, original ? original->file : id});
}

void Sequence::Close(const Descriptor& descriptor) {
  Log("close(", descriptor.name, ") = ", Outcome(close(descriptor.fd)));
  if (descriptor.kind == kTcp) Settle();
  Remove(descriptor);
}

void Sequence::Remove(const Descriptor& descriptor) {
  std::erase_if(descriptors_, [id = descriptor.id](const auto& other) { return other.id == id; });
}

void Sequence::Print(const std::string& line) const {
  std::printf("%3d  %s\n", step_, line.c_str());
}

}  // namespace simverbs::sequences
