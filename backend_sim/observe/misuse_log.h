// Keeps the core's misuse reports, and adds those of leaks. Runs on the core's thread.
#pragma once

#include <vector>

#include "backend_sim/core/core.h"

namespace simverbs::sim {

class MisuseLog final : public Observer {
 public:
  static constexpr size_t kMaxKept = 1000;

  // The first kMaxKept, and then only leaks.
  const std::vector<Misuse>& reports() const { return reports_; }

  uint32_t interests() const override { return MaskOf(Record::kMisuse); }
  void Observe(const Record& record) override;

 private:
  std::vector<Misuse> reports_;
};

// Reports every object that is still alive as a leak: "2 regions leaked".
void ReportLeaks(const Core& core);

}  // namespace simverbs::sim
