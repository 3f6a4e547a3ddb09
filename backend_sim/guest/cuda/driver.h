// What the files of our libcuda.so.1 share. It has the CUDA driver's calls for devices, contexts
// and memory, over the preload library's modelled GPUs. All work is done at once, so streams mean
// nothing.
#pragma once

#include <cstdint>

#include "simverbs/channel/gpus.h"

namespace simverbs::libcuda {

// CUresult.
enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kNotFound = 500,
  kNotSupported = 801,
};

struct Context {
  int device = 0;
};

// devices.cc: kNotInitialized before cuInit.
Result CheckInitialized();
Result CheckDevice(int device);

// contexts.cc: gives the calling thread's context, if it has a live one.
Result FindCurrent(Context*& context);

// memory.cc
void FreeAllOf(const Context& context);

// Gives a call's result to its caller.
template <typename T, typename Value>
Result Give(T* place, Value value) {
  if (place == nullptr) return kInvalidValue;
  *place = static_cast<T>(value);
  return kSuccess;
}

}  // namespace simverbs::libcuda
