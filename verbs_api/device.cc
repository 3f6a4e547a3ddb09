#include "simverbs/device.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace simverbs {

absl::StatusOr<std::unique_ptr<Region>> ProtectionDomain::RegisterDmaBuf(const DmaBuf& /*buffer*/,
                                                                         Access /*access*/) {
  return ErrnoStatus(EOPNOTSUPP, "reg_dmabuf_mr");
}

absl::StatusOr<std::unique_ptr<Region>> ProtectionDomain::RegisterDeviceMemory(
    DeviceMemory& /*memory*/, Access /*access*/) {
  return ErrnoStatus(EOPNOTSUPP, "reg_mr of device memory");
}

Gpu* NearestGpu(Device& device, std::span<Gpu* const> gpus) {
  const auto nearest = std::ranges::min_element(
      gpus, {}, [&](const Gpu* gpu) { return device.PathTo(gpu->info()).distance; });
  return nearest != gpus.end() ? *nearest : nullptr;
}

std::vector<Gpu*> SpreadOverGpus(std::span<Device* const> devices, std::span<Gpu* const> gpus) {
  std::vector<Gpu*> chosen;
  if (gpus.empty()) return chosen;
  for (Device* device : devices) {
    chosen.push_back(*std::ranges::min_element(gpus, {}, [&](Gpu* gpu) {
      return std::pair(device->PathTo(gpu->info()).distance, std::ranges::count(chosen, gpu));
    }));
  }
  return chosen;
}

absl::StatusOr<GidEntry> PreferredGid(Device& device, uint8_t port) {
  std::vector<GidEntry> gids;
  SIMVERBS_ASSIGN_OR_RETURN(gids, device.QueryGids(port));
  if (gids.empty()) return ErrnoStatus(ENODATA, "the port has no GID");
  const auto rank = [](const GidEntry& entry) {
    if (entry.type != GidType::kRoceV2) return 3;
    if (IsMappedIpv4(entry.gid)) return 0;
    return entry.gid[0] == 0xfe ? 2 : 1;
  };
  return *std::min_element(gids.begin(), gids.end(),
                           [&](const GidEntry& a, const GidEntry& b) { return rank(a) < rank(b); });
}

}  // namespace simverbs
