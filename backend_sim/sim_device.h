// The interface's device over a host of the core. The `owner` of each QP, CQ and SRQ that it makes
// is that object's EventSource<AsyncEvent>.
#pragma once

#include "backend_sim/core/core.h"
#include "simverbs/device.h"

namespace simverbs::sim {

class SimDevice final : public Device {
 public:
  SimDevice(Core& core, Host& host);

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<PortInfo> QueryPort(uint8_t port) override;
  absl::StatusOr<std::vector<GidEntry>> QueryGids(uint8_t port) override;
  absl::StatusOr<std::vector<uint16_t>> QueryPkeys(uint8_t port) override;
  absl::StatusOr<std::unique_ptr<ProtectionDomain>> CreateProtectionDomain() override;
  absl::StatusOr<std::unique_ptr<CompletionQueue>> CreateCompletionQueue(
      const CqOptions& options) override;

 private:
  Core& core_;
  Host& host_;
  DeviceInfo info_;
};

// The core's side of a queue pair from a simulated device.
Qp& CoreQp(QueuePair& qp);

}  // namespace simverbs::sim
