// The interface's device over a host of the core.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "simverbs/core/core.h"
#include "simverbs/device.h"

namespace simverbs::sim {

class SimBackend;

class SimDevice final : public Device {
 public:
  explicit SimDevice(SimBackend& backend);

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<PortInfo> QueryPort(uint8_t port) override;
  absl::StatusOr<std::vector<GidEntry>> QueryGids(uint8_t port) override;
  absl::StatusOr<std::vector<uint16_t>> QueryPkeys(uint8_t port) override;
  std::vector<PortCounter> QueryCounters(uint8_t port) override;
  PortHardware QueryHardware(uint8_t port) override;
  GpuPath PathTo(const GpuInfo& gpu) override;
  absl::StatusOr<std::unique_ptr<ProtectionDomain>> CreateProtectionDomain() override;
  absl::StatusOr<std::unique_ptr<CompletionQueue>> CreateCompletionQueue(
      const CqOptions& options) override;

 private:
  SimBackend& backend_;
  const ContextHandle context_;
  const DeviceInfo info_;
};

}  // namespace simverbs::sim
