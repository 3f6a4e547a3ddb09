#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "simverbs/device.h"
#include "simverbs/sim/world.h"

namespace simverbs {
namespace {

// A NIC behind a PCIe switch. Each switch has two GPUs.
class NicOnSwitch final : public Device {
 public:
  explicit NicOnSwitch(uint32_t pcie_switch) : pcie_switch_(pcie_switch) {}

  GpuPath PathTo(const GpuInfo& gpu) override {
    return {.distance = gpu.index / 2 == pcie_switch_ ? 4U : 8U};
  }

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<PortInfo> QueryPort(uint8_t /*port*/) override { return PortInfo{}; }
  absl::StatusOr<std::vector<GidEntry>> QueryGids(uint8_t /*port*/) override {
    return absl::UnimplementedError("");
  }
  absl::StatusOr<std::vector<uint16_t>> QueryPkeys(uint8_t /*port*/) override {
    return absl::UnimplementedError("");
  }
  absl::StatusOr<std::unique_ptr<ProtectionDomain>> CreateProtectionDomain() override {
    return nullptr;
  }
  absl::StatusOr<std::unique_ptr<CompletionQueue>> CreateCompletionQueue(
      const CqOptions& /*options*/) override {
    return nullptr;
  }

 private:
  uint32_t pcie_switch_;
  DeviceInfo info_;
};

TEST(Gpus, ThatAreEquallyNearAreSharedOutAmongTheDevices) {
  sim::World world;
  const std::vector<Gpu*> gpus = *world.AddHost({.gpus = 4}).Gpus(GpuKind::kModelled);
  NicOnSwitch left(0);
  NicOnSwitch right(1);
  const std::vector<Device*> rails = {&right, &left, &left, &right, &left};
  EXPECT_THAT(SpreadOverGpus(rails, gpus),
              ::testing::ElementsAre(gpus[2], gpus[0], gpus[1], gpus[3], gpus[0]));
}

}  // namespace
}  // namespace simverbs
