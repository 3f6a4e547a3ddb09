// The only way from the simulated device to application memory: through a key, every time.
#pragma once

#include <algorithm>
#include <cstring>

#include "backend_sim/core/core.h"

namespace simverbs::sim {

// One access by the device. It is a peer's if `access` is a remote right.
struct Dma {
  const Pd* pd = nullptr;
  Handle qp = 0;
  uint32_t key = 0;
  Access access = Access::kNone;
  uint64_t address = 0;
  uint64_t length = 0;

  bool remote() const { return access != Access::kNone && access != Access::kLocalWrite; }
};

inline Key* FindKey(const Core& core, uint32_t key) { return core.keys.AtSlot((key >> 8) - 1); }

// Where the access lands; null if the key does not allow it.
inline std::byte* Translate(const Core& core, const Dma& dma) {
  const Key* key = FindKey(core, dma.key);
  if (key == nullptr || key->key != dma.key || key->pd != dma.pd || !Has(key->access, dma.access))
    return nullptr;
  if (key->is_window() && (!dma.remote() || key->region == nullptr ||
                           (key->window_type == WindowType::kType2 && key->bound_qp != dma.qp)))
    return nullptr;
  const uint64_t offset = dma.address - key->iova;
  if (dma.address < key->iova || offset > key->length || dma.length > key->length - offset)
    return nullptr;
  return key->memory + offset;
}

// Reports why Translate refused. `what` opens the sentence: "READ into".
[[gnu::cold, gnu::noinline]] void ReportRefusal(const Core& core, const Dma& dma,
                                                std::string_view what);
[[gnu::cold, gnu::noinline]] bool CopyGuarded(const Core& core, const Host& host, void* to,
                                              const void* from, size_t bytes);

// Most payloads are short messages, for which a call to memcpy costs more than the copy.
inline void CopyBytes(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes < 8 || bytes > 16) {
    std::copy_n(from, bytes, to);
  } else {
    std::memcpy(to, from, 8);
    std::memcpy(to + bytes - 8, from + bytes - 8, 8);
  }
}

// Copies to or from `memory`, which Translate gave. False if it has been unmapped.
inline bool Store(Core& core, Host& host, std::byte* memory, std::span<const std::byte> data,
                  std::optional<uint32_t> write_offset = {}) {
  if (core.guarded_copy == nullptr) {
    CopyBytes(memory, data.data(), data.size());
  } else if (!CopyGuarded(core, host, memory, data.data(), data.size())) {
    return false;
  }
  if (core.Wants(Record::kDma))
    core.Emit({.kind = Record::kDma,
               .host = &host,
               .remote_write = write_offset.has_value(),
               .sequence = write_offset.value_or(0),
               .memory = {memory, data.size()}});
  NoteActivity(core, host);
  return true;
}

inline bool Load(Core& core, Host& host, const std::byte* memory, std::span<std::byte> data) {
  if (core.Wants(Record::kDma))
    core.Emit({.kind = Record::kDma, .host = &host, .memory = {memory, data.size()}});
  if (core.guarded_copy != nullptr)
    return CopyGuarded(core, host, data.data(), memory, data.size());
  CopyBytes(data.data(), memory, data.size());
  return true;
}

enum class Direction { kGather, kScatter };

// Moves `data` from or to the part of an SGE list that starts at `offset`; what lies beyond the
// list's end is left alone. False if a key does not cover all of an SGE that is used.
template <Direction kDirection>
bool Transfer(Core& core, const Pd& pd, std::span<const Sge> sges, uint32_t offset,
              std::span<std::byte> data) {
  constexpr bool kScatter = kDirection == Direction::kScatter;
  for (const Sge& sge : sges) {
    if (data.empty()) break;
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    std::byte* memory =
        Translate(core, {&pd, 0, sge.lkey, kScatter ? Access::kLocalWrite : Access::kNone,
                         sge.address, sge.length});
    if (memory == nullptr) return false;
    const std::span<std::byte> part =
        data.first(std::min<size_t>(data.size(), sge.length - offset));
    if (!(kScatter ? Store(core, *pd.host, memory + offset, part)
                   : Load(core, *pd.host, memory + offset, part)))
      return false;
    data = data.subspan(part.size());
    offset = 0;
  }
  return true;
}

// The first SGE that its key does not cover, as an access; nothing if all are good.
inline std::optional<Dma> FindBadSge(const Core& core, const Pd& pd, std::span<const Sge> sges,
                                     Access access) {
  for (const Sge& sge : sges) {
    const Dma dma{&pd, 0, sge.lkey, access, sge.address, sge.length};
    if (sge.length != 0 && Translate(core, dma) == nullptr) return dma;
  }
  return std::nullopt;
}

// A key that is wrong whatever else is registered.
constexpr uint32_t Spoil(uint32_t key) { return key ^ 0x8000'0000; }

}  // namespace simverbs::sim
