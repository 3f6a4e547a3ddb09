// What is typical of many figures, where the bad ones must not pull it their way.
#pragma once

#include <cstddef>
#include <vector>

namespace simverbs::mesh {

// Its place among so many values.
inline size_t PlaceOfBetterQuartile(size_t count) { return (count - 1) / 4; }

// `values` has the best first, and is not empty.
template <typename Value>
Value BetterQuartile(const std::vector<Value>& values) {
  return values[PlaceOfBetterQuartile(values.size())];
}

}  // namespace simverbs::mesh
