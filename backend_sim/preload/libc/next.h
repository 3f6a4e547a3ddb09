// The libc behind the functions that this library puts in front of it.
#pragma once

#include <dlfcn.h>

#include <atomic>

namespace simverbs::preload {

// It takes no lock, so it is safe in a signal handler and while a sanitizer starts.
inline void* FindNext(std::atomic<void*>& cache, const char* name) {
  void* function = cache.load(std::memory_order_relaxed);
  if (function == nullptr) {
    function = dlsym(RTLD_NEXT, name);
    cache.store(function, std::memory_order_relaxed);
  }
  return function;
}

// The definition of `name` that the program would have got without us.
#define SIMVERBS_NEXT(name)                                                                \
  ([] {                                                                                    \
    static std::atomic<void*> cache = nullptr;                                             \
    return reinterpret_cast<decltype(&::name)>(simverbs::preload::FindNext(cache, #name)); \
  }())

}  // namespace simverbs::preload
