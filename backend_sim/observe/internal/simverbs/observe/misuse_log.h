// Keeps the core's misuse reports. Runs on the core's thread.
#pragma once

#include <cstdint>
#include <vector>

#include "simverbs/core/core.h"

namespace simverbs::sim {

class MisuseLog final : public RecordObserver {
 public:
  static constexpr size_t kMaxKept = 1000;

  explicit MisuseLog(const Core& core) : core_(core) {}

  // The first kMaxKept, and then only leaks.
  const std::vector<Misuse>& reports() const { return reports_; }

  uint32_t interests() const override { return kMaskOf<record::Misused>; }
  void Observe(const Record& record) override;

 private:
  const Core& core_;
  std::vector<Misuse> reports_;
};

}  // namespace simverbs::sim
