// NVIDIA's GPUs, for either backend. The driver is loaded at run time, so the build needs no
// toolkit.
#pragma once

#include <memory>
#include <vector>

#include "simverbs/gpu.h"

namespace simverbs::cuda {

// A backend owns one. It touches no driver until it is asked.
class GpuList {
 public:
  // As Backend::Gpus.
  absl::StatusOr<std::vector<Gpu*>> All();

 private:
  std::vector<std::unique_ptr<Gpu>> gpus_;
};

}  // namespace simverbs::cuda
