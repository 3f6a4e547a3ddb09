// Writes that an adapter has made, and that memory does not show yet. They land in the order in
// which they were made. A region's must land before it is destroyed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "memory/keys.h"

namespace simverbs::sim {

struct LateWrite {
  // False for a region of other memory.
  bool Overlaps(const Key& key, uint64_t at, size_t size) const {
    const uint64_t own = region->AddressOf(iova);
    const uint64_t other = key.AddressOf(at);
    return region->space == key.space && own < other + size && other < own + bytes.size();
  }

  const Key* region = nullptr;
  uint64_t iova = 0;
  std::vector<std::byte> bytes{};
  uint32_t qp = 0;  // The handle of the queue pair that it came through.
  Time due = kNever;
};

class LateWrites {
 public:
  bool empty() const { return writes_.empty(); }
  size_t size() const { return writes_.size(); }
  uint64_t bytes() const { return bytes_; }
  const std::list<LateWrite>& all() const { return writes_; }

  // Copies `data`, which is for `at` under `key`.
  void Hold(uint32_t qp, const Key& key, uint64_t at, std::span<const std::byte> data) {
    const Key& region = key.pinner();
    const uint64_t iova = region.iova + (key.AddressOf(at) - region.address);
    writes_.push_back({&region, iova, {data.begin(), data.end()}, qp});
    bytes_ += data.size();
  }

  // For those of the queue pair's that have no time yet.
  void SetDue(uint32_t qp, Time due) {
    for (LateWrite& write : writes_) {
      if (write.qp == qp && write.due == kNever) write.due = due;
    }
  }

  // Each lands writes, and calls `landed` with each one's queue pair.
  template <typename Landed>
  void LandOldest(Landed landed) {
    Land(writes_.begin(), landed);
  }
  template <typename Chosen, typename Landed>
  void LandIf(Chosen chosen, Landed landed) {
    for (auto write = writes_.begin(); write != writes_.end();)
      write = chosen(*write) ? Land(write, landed) : std::next(write);
  }

 private:
  using Place = std::list<LateWrite>::iterator;

  // Its request has been answered, so there is nobody to tell if the memory has gone.
  template <typename Landed>
  Place Land(Place write, Landed landed) {
    write->region->Write(write->iova, write->bytes, 0);
    bytes_ -= write->bytes.size();
    landed(write->qp);
    return writes_.erase(write);
  }

  std::list<LateWrite> writes_;
  uint64_t bytes_ = 0;
};

}  // namespace simverbs::sim
