// Regions and windows. The caller owns each, destroys windows before the regions that they are
// bound to and both before their protection domain, and uses them on the backend's thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "simverbs/gpu.h"
#include "simverbs/work.h"

namespace simverbs {

// Registered memory. The bytes are the caller's, and must outlive the region.
class Region {
 public:
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  virtual ~Region() = default;

  // Empty for a dma-buf and for device memory, which the processor cannot touch.
  std::span<std::byte> bytes() const { return bytes_; }
  uint64_t length() const { return length_; }
  Registration registration() const { return registration_; }
  // The address that the device knows the first byte by: the pointer on hardware, a number that
  // is the same in every run in the simulator.
  uint64_t iova() const { return iova_; }
  uint32_t lkey() const { return lkey_; }
  uint32_t rkey() const { return rkey_; }
  RegionRef ref() const { return ref_; }

  // Not checked here: a slice that leaves the region fails when the device uses it.
  Sge Slice(uint64_t offset, uint32_t length) const { return {iova_ + offset, length, lkey_}; }

  // Call it between a completion and a copy to or from the region's device memory. A GPU's driver
  // makes completed writes visible to its copies by itself, so on hardware this does nothing. Under
  // weak order the simulator shows them only after this, or after a flushing READ.
  virtual void AwaitWrites() const {}

 protected:
  Region(std::span<std::byte> bytes, uint64_t iova, uint32_t lkey, uint32_t rkey, RegionRef ref)
      : bytes_(bytes), length_(bytes.size()), iova_(iova), lkey_(lkey), rkey_(rkey), ref_(ref) {}
  Region(Registration registration, uint64_t length, uint64_t iova, uint32_t lkey, uint32_t rkey,
         RegionRef ref)
      : length_(length),
        registration_(registration),
        iova_(iova),
        lkey_(lkey),
        rkey_(rkey),
        ref_(ref) {}

 private:
  std::span<std::byte> bytes_;
  uint64_t length_;
  Registration registration_ = Registration::kHostMemory;
  uint64_t iova_;
  uint32_t lkey_;
  uint32_t rkey_;
  RegionRef ref_;
};

// A revocable grant on part of a region. Both types are bound by posting Opcode::kBindWindow
// with NextKey of the last key. Type 1 serves the whole protection domain and is rebound at
// will. Type 2 serves the queue pair that bound it, and is invalidated before the next bind.
class Window {
 public:
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  virtual ~Window() = default;

  uint32_t initial_key() const { return initial_key_; }
  WindowRef ref() const { return ref_; }

 protected:
  Window(uint32_t initial_key, WindowRef ref) : initial_key_(initial_key), ref_(ref) {}

 private:
  uint32_t initial_key_;
  WindowRef ref_;
};

}  // namespace simverbs
