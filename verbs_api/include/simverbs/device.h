// A device and its protection domains. The backend owns devices. The caller owns all that they
// make, destroys it before the backend, and uses it on the backend's thread. A failed call
// changes nothing, and ErrnoOf gives its errno.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "simverbs/memory.h"
#include "simverbs/queue_pair.h"

namespace simverbs {

// Keys work only on queue pairs of their own domain. Destroy it after all that it made.
class ProtectionDomain {
 public:
  virtual ~ProtectionDomain() = default;

  // EINVAL for no bytes, or for remote write or atomic access without local write. ENOMEM beyond
  // the locked-memory limit.
  virtual absl::StatusOr<std::unique_ptr<Region>> Register(std::span<std::byte> bytes,
                                                           Access access) = 0;
  // No window can be bound to either of these. Both give EOPNOTSUPP where the device lacks a way.
  // A bad descriptor gives EBADF, and a full BAR mostly ENOMEM.
  virtual absl::StatusOr<std::unique_ptr<Region>> RegisterDmaBuf(const DmaBuf& buffer,
                                                                 Access access);
  virtual absl::StatusOr<std::unique_ptr<Region>> RegisterDeviceMemory(DeviceMemory& memory,
                                                                       Access access);
  virtual absl::StatusOr<std::unique_ptr<Window>> CreateWindow(WindowType type) = 0;
  // The queue pair starts in RESET.
  virtual absl::StatusOr<std::unique_ptr<QueuePair>> CreateQueuePair(const QpOptions& options) = 0;
  virtual absl::StatusOr<std::unique_ptr<SharedReceiveQueue>> CreateSharedReceiveQueue(
      uint32_t depth, uint32_t sges) = 0;
  // On RoCE, EINVAL unless the path has a GID that is not all zeros.
  virtual absl::StatusOr<std::unique_ptr<AddressHandle>> CreateAddressHandle(const Path& path) = 0;
};

// Its events are those of its ports, and kDeviceFatal.
class Device : public EventSource<AsyncEvent> {
 public:
  virtual const DeviceInfo& info() const = 0;

  // Ports count from 1.
  virtual absl::StatusOr<PortInfo> QueryPort(uint8_t port) = 0;
  // Only the entries in use.
  virtual absl::StatusOr<std::vector<GidEntry>> QueryGids(uint8_t port) = 0;
  virtual absl::StatusOr<std::vector<uint16_t>> QueryPkeys(uint8_t port) = 0;
  // All that can be read, which may be none. They count the traffic of every program.
  virtual std::vector<PortCounter> QueryCounters(uint8_t /*port*/) { return {}; }
  virtual CountersByOrigin QueryCountersByOrigin(uint8_t port) { return {QueryCounters(port)}; }
  virtual PortHardware QueryHardware(uint8_t /*port*/) { return {}; }
  virtual GpuPath PathTo(const GpuInfo& /*gpu*/) { return {}; }

  virtual absl::StatusOr<std::unique_ptr<ProtectionDomain>> CreateProtectionDomain() = 0;
  virtual absl::StatusOr<std::unique_ptr<CompletionQueue>> CreateCompletionQueue(
      const CqOptions& options) = 0;
};

// The GID that a connection made by hand should use: RoCE v2 over IPv4 if the port has one, then
// RoCE v2 over a routable IPv6 address, then the first. ENODATA if the table is empty.
absl::StatusOr<GidEntry> PreferredGid(Device& device, uint8_t port);

// The first of those that are nearest to the device; null if there are none.
Gpu* NearestGpu(Device& device, std::span<Gpu* const> gpus);
// One of the nearest for each device. Of those that are equally near, a device gets the one that
// the fewest before it got. Empty if there are no GPUs.
std::vector<Gpu*> SpreadOverGpus(std::span<Device* const> devices, std::span<Gpu* const> gpus);

}  // namespace simverbs
