// The few calls of libcuda.so.1 that we need. Each returns a CUresult. Safe on any thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simverbs/errors.h"

namespace simverbs::cuda {

struct Driver {
  using Context = struct OpaqueContext*;

  // Loads and starts it on the first call. The errors are those of Backend::Gpus.
  static absl::StatusOr<const Driver*> Get();

  // OK for CUDA_SUCCESS; otherwise it names the call and the result.
  absl::Status Check(int result, const char* call) const;

  int (*init)(unsigned flags);
  int (*get_error_name)(int result, const char** name);
  int (*device_get_count)(int* count);
  int (*device_get)(int* device, int ordinal);
  int (*device_get_name)(char* name, int room, int device);
  int (*device_get_pci_bus_id)(char* id, int room, int device);
  int (*device_get_attribute)(int* value, int attribute, int device);
  int (*device_total_mem)(size_t* bytes, int device);
  int (*primary_context_retain)(Context* context, int device);
  int (*primary_context_release)(int device);
  int (*context_push)(Context context);
  int (*context_pop)(Context* context);
  int (*mem_alloc)(uint64_t* address, size_t bytes);
  int (*mem_free)(uint64_t address);
  int (*pointer_set_attribute)(const void* value, int attribute, uint64_t address);
  int (*copy_to_device)(uint64_t to, const void* from, size_t bytes);
  int (*copy_to_host)(void* to, uint64_t from, size_t bytes);
  // Null before CUDA 11.7.
  int (*get_handle_for_range)(void* handle, uint64_t address, size_t bytes, int type,
                              uint64_t flags);
};

}  // namespace simverbs::cuda
