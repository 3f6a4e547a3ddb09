// A device's copies to and from memory, with the records and reports that go with them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "hca/hardware.h"

namespace simverbs::sim {

// Reports why CheckAccess refused. `what` opens the sentence: "READ into".
void ReportRefusal(const Qp& qp, const Dma& dma, std::string_view what);

// Both copy within an access that CheckAccess has allowed, and are false if the memory has been
// unmapped since. `ahead` is as for AddressSpace.
bool Load(const Key& key, uint64_t iova, std::span<std::byte> out, uint64_t ahead);
bool Store(const Key& key, uint64_t iova, std::span<const std::byte> data, uint64_t ahead);

// Both move the part of an SGE list that starts at `offset`, and leave alone what lies beyond the
// list's end. They are false if a key does not cover all of an SGE that is used.
bool Gather(const Pd& pd, std::span<const Sge> sges, uint32_t offset, std::span<std::byte> out);
bool Scatter(const Pd& pd, std::span<const Sge> sges, uint32_t offset,
             std::span<const std::byte> data, bool last);

}  // namespace simverbs::sim
