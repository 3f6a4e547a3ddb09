// Starting the driver, and what it says of its devices.
#include <strings.h>

#include <atomic>
#include <cstdio>
#include <string>
#include <vector>

#include "driver.h"

namespace simverbs::libcuda {
namespace {

std::atomic<int> device_count = 0;

// The CUdevice_attribute that have an answer other than 0.
enum Attribute {
  kCanMapHostMemory = 19,
  kPciBus = 33,
  kPciDevice = 34,
  kUnifiedAddressing = 41,
  kPciDomain = 50,
  kComputeMajor = 75,
  kGpuDirectRdma = 116,
  kGpuDirectFlushOptions = 117,
  kDmaBuf = 124,
};

// With GPU_DIRECT_RDMA_WRITES_ORDERING at 0, it is a GPU from before Hopper, which needs flushes.
unsigned ValueOf(int attribute, int device) {
  constexpr unsigned kAmpere = 8;
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned slot = 0;
  std::sscanf(simverbs_gpus()->BusIds()[device].c_str(), "%x:%x:%x", &domain, &bus, &slot);
  switch (attribute) {
    case kPciDomain: return domain;
    case kPciBus: return bus;
    case kPciDevice: return slot;
    case kComputeMajor: return kAmpere;
    case kDmaBuf: return simverbs_gpus()->HasDmaBuf() ? 1 : 0;
    case kCanMapHostMemory:
    case kUnifiedAddressing:
    case kGpuDirectRdma:
    case kGpuDirectFlushOptions: return 1;
    default: return 0;
  }
}

Result GiveText(char* place, int room, const std::string& text) {
  if (place == nullptr || room <= 0) return kInvalidValue;
  std::snprintf(place, static_cast<size_t>(room), "%s", text.c_str());
  return kSuccess;
}

}  // namespace

Result CheckInitialized() { return device_count != 0 ? kSuccess : kNotInitialized; }

Result CheckDevice(int device) {
  if (const Result error = CheckInitialized()) return error;
  return device >= 0 && device < device_count ? kSuccess : kInvalidDevice;
}

extern "C" {

Result cuInit(unsigned flags) {
  if (flags != 0) return kInvalidValue;
  device_count = static_cast<int>(simverbs_gpus()->BusIds().size());
  return device_count != 0 ? kSuccess : kNoDevice;
}

Result cuDriverGetVersion(int* version) { return Give(version, 12040); }

Result cuDeviceGetCount(int* count) {
  if (const Result error = CheckInitialized()) return error;
  return Give(count, device_count.load());
}

Result cuDeviceGet(int* device, int ordinal) {
  if (const Result error = CheckDevice(ordinal)) return error;
  return Give(device, ordinal);
}

Result cuDeviceGetName(char* name, int room, int device) {
  if (const Result error = CheckDevice(device)) return error;
  return GiveText(name, room, "simverbs modelled GPU");
}

Result cuDeviceTotalMem_v2(size_t* bytes, int device) {
  if (const Result error = CheckDevice(device)) return error;
  return Give(bytes, channel::kGpuBytes);
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  if (const Result error = CheckDevice(device)) return error;
  return attribute > 0 ? Give(value, ValueOf(attribute, device)) : kInvalidValue;
}

Result cuDeviceGetPCIBusId(char* id, int room, int device) {
  if (const Result error = CheckDevice(device)) return error;
  return GiveText(id, room, simverbs_gpus()->BusIds()[device]);
}

Result cuDeviceGetByPCIBusId(int* device, const char* id) {
  if (const Result error = CheckInitialized()) return error;
  if (id == nullptr) return kInvalidValue;
  const std::vector<std::string> ids = simverbs_gpus()->BusIds();
  for (size_t i = 0; i < ids.size(); ++i) {
    if (strcasecmp(ids[i].c_str(), id) == 0) return Give(device, i);
  }
  return kInvalidDevice;
}

}  // extern "C"

}  // namespace simverbs::libcuda
