// The chains of requests that are in flight, oldest first. Only the last request of each is
// signalled. It allocates only when it is made.
#pragma once

#include <cstdint>
#include <vector>

#include "simverbs/time.h"

namespace simverbs::protocol {

class Batches {
 public:
  struct Batch {
    Time posted_at{};
    uint32_t rounds = 0;
  };

  explicit Batches(uint32_t max_rounds) : ring_(max_rounds) {}

  uint32_t rounds_in_flight() const { return rounds_; }
  uint32_t room() const { return static_cast<uint32_t>(ring_.size()) - rounds_; }

  void Push(Batch batch) {
    ring_[pushed_++ % ring_.size()] = batch;
    rounds_ += batch.rounds;
  }

  Batch Pop() {
    const Batch batch = ring_[popped_++ % ring_.size()];
    rounds_ -= batch.rounds;
    return batch;
  }

 private:
  std::vector<Batch> ring_;
  uint64_t pushed_ = 0;
  uint64_t popped_ = 0;
  uint32_t rounds_ = 0;
};

}  // namespace simverbs::protocol
