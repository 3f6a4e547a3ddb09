// The backend's devices, over the contexts that librdmacm opens. None is opened before it is
// needed, because a device without support for hot removal cannot be deleted while it is open.
// Use on the backend's thread.
#pragma once

#include <sys/eventfd.h>

#include <memory>
#include <vector>

#include "device.h"

namespace simverbs::ibverbs {

class DeviceList {
 public:
  DeviceList() = default;
  DeviceList(const DeviceList&) = delete;
  DeviceList& operator=(const DeviceList&) = delete;
  ~DeviceList();

  absl::StatusOr<std::vector<Device*>> All();
  // Null if the context's device has gone, or cannot be used.
  Device* Find(ibv_context* context);
  const std::vector<std::unique_ptr<IbvDevice>>& open() const { return open_; }

  // An eventfd that ends the backend's wait. It is -1 if the process had no descriptor to spare.
  int wake_fd() const { return wake_fd_; }

  // Lets go of the devices that the kernel is waiting to delete, once nothing is made from them.
  // librdmacm closes such a device only while it knows of another.
  void ReleaseDeleted();

 private:
  // Opens the devices that are new.
  void Refresh();
  IbvDevice* FindOpen(const ibv_context* context) const;

  const int wake_fd_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  std::vector<ibv_context**> holds_;  // Each keeps librdmacm from closing the contexts in it.
  std::vector<std::unique_ptr<IbvDevice>> open_;
  std::vector<std::unique_ptr<IbvDevice>> closed_;  // Callers may still point to them.
};

}  // namespace simverbs::ibverbs
