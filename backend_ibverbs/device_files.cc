#include "device_files.h"

#include <infiniband/verbs.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>

namespace simverbs::ibverbs {
namespace {

namespace fs = std::filesystem;

int CountVerbsDevices() {
  int count = 0;
  ibv_device** list = ibv_get_device_list(&count);
  if (list == nullptr) return 0;
  ibv_free_device_list(list);
  return count;
}

// The kernel's devices whose files are not in /dev, as in a container that was not given them.
bool LacksDeviceFiles() {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator("/sys/class/infiniband_verbs", error)) {
    const fs::path name = entry.path().filename();
    if (name.string().starts_with("uverbs") && !fs::exists("/dev/infiniband" / name, error))
      return true;
  }
  return false;
}

}  // namespace

absl::Status CheckDeviceFiles() {
  std::error_code error;
  for (const auto& file : fs::directory_iterator("/dev/infiniband", error)) {
    const std::string name = file.path().filename();
    if ((name.starts_with("uverbs") || name == "rdma_cm") &&
        access(file.path().c_str(), R_OK | W_OK) != 0)
      return NoDeviceStatus(NoDevice::kFilesDenied, "cannot open " + file.path().string());
  }
  if (CountVerbsDevices() != 0) return absl::OkStatus();
  if (LacksDeviceFiles())
    return NoDeviceStatus(NoDevice::kFilesMissing,
                          "the kernel has an RDMA device, but its device files are not passed in "
                          "to /dev/infiniband");
  return NoDeviceStatus(NoDevice::kNoneInstalled, "no RDMA device");
}

absl::Status ExplainNoConnectionManager() {
  if (std::error_code error; fs::exists("/sys/class/misc/rdma_cm", error))
    return NoDeviceStatus(NoDevice::kFilesMissing,
                          "the device file /dev/infiniband/rdma_cm is not passed in");
  return NoDeviceStatus(
      NoDevice::kNoConnectionManager,
      "no RDMA device for the connection manager, which needs the rdma_ucm module");
}

std::optional<uint64_t> MemlockLimit() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct capabilities[2] = {};
  if (syscall(SYS_capget, &header, capabilities) == 0 &&
      (capabilities[0].effective >> CAP_IPC_LOCK & 1) != 0)
    return std::nullopt;
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
    return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace simverbs::ibverbs
