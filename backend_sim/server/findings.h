// The misuse reports of a fabric, each with the process and the function to blame. Those that
// differ only in their numbers, and come from one place in one program, are kept as one with a
// count.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "client.h"

namespace simverbs::server {

class Findings final : public sim::RecordObserver {
 public:
  // Each limit is of its own, so notes never crowd a misuse out.
  static constexpr size_t kMostNotes = 1000;
  static constexpr size_t kMostMisuses = 100'000;

  Findings(const sim::Core& core, const std::map<sim::ProcessHandle, Client*>& processes)
      : core_(core), processes_(processes) {}

  // In the order in which they were first made.
  const std::vector<channel::Finding>& all() const { return findings_; }
  uint64_t omitted_notes() const { return omitted_notes_; }
  uint64_t omitted_misuses() const { return omitted_misuses_; }

  uint32_t interests() const override { return sim::kMaskOf<sim::record::Misused>; }
  void Observe(const sim::Record& record) override;

 private:
  // The device, the command, the program, whether that has failed, the call stack and the text.
  using Key =
      std::tuple<sim::DeviceIndex, uint32_t, std::string, bool, channel::CallStack, std::string>;

  const Client* ClientOf(sim::ProcessHandle process) const;
  std::vector<std::string> StackOf(sim::ProcessHandle process, uint64_t site) const;
  bool HasRoomFor(const sim::record::Misused& misused);
  channel::Finding Describe(sim::DeviceIndex device, const sim::record::Misused& misused) const;

  const sim::Core& core_;
  const std::map<sim::ProcessHandle, Client*>& processes_;
  std::vector<channel::Finding> findings_;
  std::map<Key, size_t> places_;
  size_t notes_ = 0;
  size_t misuses_ = 0;
  uint64_t omitted_notes_ = 0;
  uint64_t omitted_misuses_ = 0;
};

}  // namespace simverbs::server
