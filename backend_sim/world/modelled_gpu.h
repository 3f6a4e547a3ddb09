// A GPU that is only memory behind copy calls.
#pragma once

#include <cstdint>
#include <memory>

#include "simverbs/gpu.h"
#include "simverbs/sim/host_config.h"

namespace simverbs::sim {

inline constexpr uint32_t kMaxModelledGpus = 16;

std::unique_ptr<Gpu> MakeModelledGpu(const HostConfig& host, uint32_t index);

}  // namespace simverbs::sim
