#include "driver.h"

#include <dlfcn.h>

#include <cerrno>
#include <string>

namespace simverbs::cuda {
namespace {

// CUresult.
constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kNotSupported = 801;

int ErrnoFor(int result) {
  switch (result) {
    case kInvalidValue: return EINVAL;
    case kOutOfMemory: return ENOMEM;
    case kStubLibrary: return ENOENT;
    case kNoDevice: return ENODEV;
    case kNotSupported: return EOPNOTSUPP;
    default: return EIO;
  }
}

absl::StatusOr<Driver> Load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return ErrnoStatus(ENOENT, dlerror());
  Driver driver{};
  std::string missing;
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) missing = name;
  };
  find(driver.get_handle_for_range, "cuMemGetHandleForAddressRange");
  missing.clear();
  find(driver.init, "cuInit");
  find(driver.get_error_name, "cuGetErrorName");
  find(driver.device_get_count, "cuDeviceGetCount");
  find(driver.device_get, "cuDeviceGet");
  find(driver.device_get_name, "cuDeviceGetName");
  find(driver.device_get_pci_bus_id, "cuDeviceGetPCIBusId");
  find(driver.device_get_attribute, "cuDeviceGetAttribute");
  find(driver.device_total_mem, "cuDeviceTotalMem_v2");
  find(driver.primary_context_retain, "cuDevicePrimaryCtxRetain");
  find(driver.primary_context_release, "cuDevicePrimaryCtxRelease_v2");
  find(driver.context_push, "cuCtxPushCurrent_v2");
  find(driver.context_pop, "cuCtxPopCurrent_v2");
  find(driver.mem_alloc, "cuMemAlloc_v2");
  find(driver.mem_free, "cuMemFree_v2");
  find(driver.pointer_set_attribute, "cuPointerSetAttribute");
  find(driver.copy_to_device, "cuMemcpyHtoD_v2");
  find(driver.copy_to_host, "cuMemcpyDtoH_v2");
  // A driver that cannot start says more by that than by what it lacks.
  if (driver.init != nullptr) SIMVERBS_RETURN_IF_ERROR(driver.Check(driver.init(0), "cuInit"));
  if (!missing.empty()) return ErrnoStatus(ENOENT, "libcuda.so.1 lacks " + missing);
  return driver;
}

}  // namespace

absl::StatusOr<const Driver*> Driver::Get() {
  static const auto& loaded = *new absl::StatusOr<Driver>(Load());
  if (!loaded.ok()) return loaded.status();
  return &*loaded;
}

absl::Status Driver::Check(int result, const char* call) const {
  if (result == 0) return absl::OkStatus();
  const char* name = nullptr;
  if (get_error_name != nullptr) get_error_name(result, &name);
  return ErrnoStatus(ErrnoFor(result), std::string(call) + " gave " +
                                           (name != nullptr ? name : std::to_string(result)));
}

}  // namespace simverbs::cuda
