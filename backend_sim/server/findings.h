// The misuse reports of a fabric, each with the process and the function to blame. Those that
// differ only in their numbers, and come from one place, are kept as one with a count.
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
  static constexpr size_t kMaxKept = 1000;

  Findings(const sim::Core& core, const std::map<sim::ProcessHandle, Client*>& processes)
      : core_(core), processes_(processes) {}

  const std::vector<wire::Finding>& all() const { return findings_; }
  uint64_t omitted() const { return omitted_; }

  uint32_t interests() const override { return sim::kMaskOf<sim::record::Misused>; }
  void Observe(const sim::Record& record) override;

 private:
  using Key = std::tuple<sim::DeviceIndex, sim::ProcessHandle, uint64_t, std::string>;

  std::vector<std::string> StackOf(sim::ProcessHandle process, uint64_t site) const;

  const sim::Core& core_;
  const std::map<sim::ProcessHandle, Client*>& processes_;
  std::vector<wire::Finding> findings_;
  std::map<Key, size_t> places_;
  uint64_t omitted_ = 0;
};

}  // namespace simverbs::server
