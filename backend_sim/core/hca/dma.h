// The only way from a simulated device to application memory: through a key, every time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "state.h"

namespace simverbs::sim {

// One access by the device. It is a peer's if `access` is a remote right.
struct Dma {
  bool remote() const { return access != Access::kNone && access != Access::kLocalWrite; }

  const Pd* pd = nullptr;
  uint32_t qp = 0;  // The handle of the queue pair that a peer's access came through.
  uint32_t key = 0;
  Access access = Access::kNone;
  uint64_t iova = 0;
  uint64_t length = 0;
};

// The region or window in the key's slot, whatever the key's low byte.
inline Mkey* MkeyAt(const State& core, uint32_t key) { return core.mkeys.AtSlot((key >> 8) - 1); }

// The region or window that allows the access; null if there is none.
inline const Mkey* CheckAccess(const Dma& dma) {
  const Mkey* mkey = MkeyAt(dma.pd->host->core, dma.key);
  if (mkey == nullptr || mkey->key != dma.key || mkey->pd != dma.pd) return nullptr;
  if (!Has(mkey->access, dma.access)) return nullptr;
  if (mkey->is_window()) {
    if (!dma.remote() || mkey->region == nullptr) return nullptr;
    if (mkey->window_type == WindowType::kType2 && mkey->bound_qp != dma.qp) return nullptr;
  }
  const uint64_t offset = dma.iova - mkey->iova;
  if (dma.iova < mkey->iova || offset > mkey->length || dma.length > mkey->length - offset)
    return nullptr;
  return mkey;
}

// Reports why CheckAccess refused. `what` opens the sentence: "READ into".
void ReportRefusal(const Qp& qp, const Dma& dma, std::string_view what);

// Both copy within an access that CheckAccess has allowed, and are false if the memory has been
// unmapped since. `ahead` is as for AddressSpace.
bool Load(const Mkey& mkey, uint64_t iova, std::span<std::byte> out, uint64_t ahead);
bool Store(const Mkey& mkey, uint64_t iova, std::span<const std::byte> data, uint64_t ahead);

// Both move the part of an SGE list that starts at `offset`, and leave alone what lies beyond the
// list's end. They are false if a key does not cover all of an SGE that is used.
bool Gather(const Pd& pd, std::span<const Sge> sges, uint32_t offset, std::span<std::byte> out);
bool Scatter(const Pd& pd, std::span<const Sge> sges, uint32_t offset,
             std::span<const std::byte> data, bool last);

// The first SGE that its key does not cover, as an access; nothing if all are good.
std::optional<Dma> FindBadSge(const Pd& pd, std::span<const Sge> sges, Access access);

// Of the bytes that the SGEs cover, and never 0. It is no DMA, so observers do not see it.
uint64_t Checksum(const Pd& pd, std::span<const Sge> sges);

}  // namespace simverbs::sim
