// Which trials a search of whole programs makes. A run takes real time, so there are fewer of them
// than in the library's search.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "search/judge.h"

namespace simverbs::tools::runner {

class Plan {
 public:
  // `baselines` must outlive it.
  Plan(const Request& request, std::span<const Baseline> baselines);

  uint64_t size() const { return size_; }
  Trial At(uint64_t index) const;
  // Whether it has any trial with a fault.
  bool has_faults() const { return has_faults_; }
  // The single faults in long loops that it does not try.
  uint64_t unsampled() const { return unsampled_; }

 private:
  void AddSingleFaults(const Baseline& baseline);

  const uint64_t seed_;
  const std::span<const Baseline> baselines_;
  sim::FaultFilter filter_;
  std::vector<Trial> trials_;  // Empty in a random search.
  uint64_t size_ = 0;
  uint64_t unsampled_ = 0;
  bool has_faults_ = false;
};

}  // namespace simverbs::tools::runner
