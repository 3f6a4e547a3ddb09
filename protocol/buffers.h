// Registered memory, as the state machines get it: plain values that a session keeps alive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "simverbs/attributes.h"
#include "simverbs/memory.h"

namespace simverbs::protocol {

struct Buffer {
  Sge Slice(size_t offset, uint32_t length) const { return {local_iova + offset, length, lkey}; }

  std::span<std::byte> bytes{};
  uint64_t local_iova = 0;
  uint32_t lkey = 0;
  // The region that a peer's access goes to, itself or through the window.
  uint64_t iova = 0;
  uint32_t rkey = 0;
  RegionRef region{};
  // Both are set for a buffer on a GPU. `bytes` is then only a place to copy from and to.
  DeviceMemory* on_gpu = nullptr;
  const Region* gpu_region = nullptr;
};

struct WindowHandle {
  WindowRef ref{};
  WindowType type = WindowType::kType2;
  uint32_t key = 0;
};

struct Buffers {
  Buffer messages{};
  Buffer source{};
  Buffer sink{};
};

}  // namespace simverbs::protocol
