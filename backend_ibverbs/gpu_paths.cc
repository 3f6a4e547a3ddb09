#include "gpu_paths.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace simverbs::ibverbs {
namespace {

int NumaNodeOf(const std::filesystem::path& function) {
  int node = -1;
  std::ifstream(function / "numa_node") >> node;
  return node;
}

}  // namespace

bool HasPeermem() {
  // The second is that of its forerunner, nv_peer_mem.
  return access("/sys/module/nvidia_peermem/version", F_OK) == 0 ||
         access("/sys/kernel/mm/memory_peers/nv_mem/version", F_OK) == 0;
}

// A function's real path has a folder for each bridge above it.
uint32_t PciDistance(const std::string& device, const std::string& gpu_bus_id) {
  constexpr uint32_t kToAnotherNode = 100;
  std::error_code ignored;
  const auto nic =
      std::filesystem::canonical("/sys/class/infiniband/" + device + "/device", ignored);
  const auto gpu = std::filesystem::canonical("/sys/bus/pci/devices/" + gpu_bus_id, ignored);
  if (nic.empty() || gpu.empty()) return UINT32_MAX;
  const auto [nic_rest, gpu_rest] = std::mismatch(nic.begin(), nic.end(), gpu.begin(), gpu.end());
  const auto hops = std::distance(nic_rest, nic.end()) + std::distance(gpu_rest, gpu.end());
  return static_cast<uint32_t>(hops) + (NumaNodeOf(nic) != NumaNodeOf(gpu) ? kToAnotherNode : 0);
}

}  // namespace simverbs::ibverbs
