// What /sys tells of the way from a NIC to a GPU. Safe on any thread.
#pragma once

#include <cstdint>
#include <string>

namespace simverbs::ibverbs {

// Whether a module is loaded that lets ibv_reg_mr pin GPU memory.
bool HasPeermem();

// As GpuPath::distance. What is on no bus is farthest.
uint32_t PciDistance(const std::string& device, const std::string& gpu_bus_id);

}  // namespace simverbs::ibverbs
