// Keeps the core's misuse reports. Those that differ only in their numbers are one, with a count.
// Runs on the core's thread.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "simverbs/core/core.h"

namespace simverbs::sim {

class MisuseLog final : public RecordObserver {
 public:
  static constexpr size_t kMaxKept = 1000;

  explicit MisuseLog(const Core& core) : core_(core) {}

  // The first kMaxKept, and then only leaks.
  const std::vector<Misuse>& reports() const { return reports_; }
  const std::vector<Misuse>& notes() const { return notes_; }

  uint32_t interests() const override { return kMaskOf<record::Misused>; }
  void Observe(const Record& record) override;

 private:
  const Core& core_;
  std::vector<Misuse> reports_;
  std::vector<Misuse> notes_;
  std::map<std::tuple<bool, DeviceIndex, std::string>, size_t> places_;
};

}  // namespace simverbs::sim
