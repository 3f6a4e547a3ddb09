#include "device_list.h"

#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <algorithm>

#include "device_files.h"
#include "results.h"

namespace simverbs::ibverbs {

DeviceList::~DeviceList() {
  open_.clear();
  closed_.clear();
  if (wake_fd_ >= 0) close(wake_fd_);
  for (ibv_context** hold : holds_) rdma_free_devices(hold);
}

IbvDevice* DeviceList::FindOpen(const ibv_context* context) const {
  for (const auto& device : open_) {
    if (device->context() == context) return device.get();
  }
  return nullptr;
}

void DeviceList::Refresh() {
  ibv_context** contexts = rdma_get_devices(nullptr);
  if (contexts == nullptr) return;
  const size_t known = open_.size();
  for (ibv_context** context = contexts; *context != nullptr; ++context) {
    if (FindOpen(*context) != nullptr) continue;
    if (auto opened = IbvDevice::Open(*context, wake_fd_); opened.ok())
      open_.push_back(*std::move(opened));
  }
  if (open_.size() == known) return rdma_free_devices(contexts);
  holds_.push_back(contexts);
}

absl::StatusOr<std::vector<Device*>> DeviceList::All() {
  if (wake_fd_ < 0) return ErrnoStatus(EMFILE, "eventfd");
  if (open_.empty()) Refresh();
  if (open_.empty()) {
    SIMVERBS_RETURN_IF_ERROR(CheckDeviceFiles());
    return NoDeviceStatus(NoDevice::kNoneInstalled, "no RDMA device that can be opened");
  }
  std::vector<Device*> devices;
  devices.reserve(open_.size());
  for (const auto& device : open_) devices.push_back(device.get());
  return devices;
}

Device* DeviceList::Find(ibv_context* context) {
  if (FindOpen(context) == nullptr) Refresh();
  return FindOpen(context);
}

void DeviceList::ReleaseDeleted() {
  const auto deleted = std::stable_partition(
      open_.begin(), open_.end(), [](const auto& device) { return !device->IsDeleted(); });
  const auto in_use = [](const auto& device) { return device->in_use(); };
  if (deleted == open_.end() || std::any_of(deleted, open_.end(), in_use)) return;
  // Listing the devices again is what makes librdmacm notice.
  ibv_context** remaining = rdma_get_devices(nullptr);
  if (remaining == nullptr) return;
  for (auto device = deleted; device != open_.end(); ++device)
    closed_.emplace_back(std::move(*device))->Close();
  open_.erase(deleted, open_.end());
  for (ibv_context** hold : holds_) rdma_free_devices(hold);
  holds_ = {remaining};
}

}  // namespace simverbs::ibverbs
