#include "hca/dma.h"

#include <algorithm>
#include <cinttypes>
#include <span>
#include <string>
#include <string_view>

#include "hca/report.h"

namespace simverbs::sim {
namespace {

void NoteTouch(const Key& key, uint64_t iova, size_t bytes) {
  const Device& device = *MkeyOf(key).device;
  device.hardware.recorder.Emit<record::MemoryTouched>(device.index, key.AddressOf(iova), bytes);
}

[[gnu::cold, gnu::noinline]] bool ReportUnmapped(const Mkey& mkey) {
  if (mkey.space->has_ended()) return false;
  Report(mkey, MisuseKind::kLocalKey,
         "memory was unmapped or protected while it was still registered");
  return false;
}

// Calls `move(mkey, iova, done, bytes, ahead)` for each SGE's share of `size` bytes from `offset`.
template <typename Move>
bool ForEachPiece(const Pd& pd, std::span<const Sge> sges, Access access, uint32_t offset,
                  size_t size, Move move) {
  size_t done = 0;
  for (const Sge& sge : sges) {
    if (done == size) break;
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const Key* mkey = CheckAccess({&pd, 0, sge.lkey, access, sge.address, sge.length});
    const size_t bytes = std::min<size_t>(size - done, sge.length - offset);
    if (mkey == nullptr ||
        !move(*mkey, sge.address + offset, done, bytes, sge.length - offset - bytes))
      return false;
    done += bytes;
    offset = 0;
  }
  return true;
}

}  // namespace

[[gnu::cold, gnu::noinline]] void ReportRefusal(const Qp& qp, const Dma& dma,
                                                std::string_view what) {
  const bool by_peer = dma.qp != 0;
  const std::string text = std::string(what) +
                           Format(" 0x%" PRIx64 "+%" PRIu64 " ", dma.iova, dma.length) +
                           WhyRefused(dma);
  if (by_peer) {
    ReportRequest(qp, MisuseKind::kRemoteKey, text);
  } else {
    Report(qp, dma.remote() ? MisuseKind::kRemoteKey : MisuseKind::kLocalKey, text);
  }
}

bool Load(const Key& key, uint64_t iova, std::span<std::byte> out, uint64_t ahead) {
  NoteTouch(key, iova, out.size());
  return key.Read(iova, out, ahead) || ReportUnmapped(MkeyOf(key));
}

bool Store(const Key& key, uint64_t iova, std::span<const std::byte> data, uint64_t ahead) {
  NoteTouch(key, iova, data.size());
  return key.Write(iova, data, ahead) || ReportUnmapped(MkeyOf(key));
}

bool Gather(const Pd& pd, std::span<const Sge> sges, uint32_t offset, std::span<std::byte> out) {
  return ForEachPiece(
      pd, sges, Access::kNone, offset, out.size(),
      [&](const Key& mkey, uint64_t iova, size_t done, size_t bytes, uint64_t ahead) {
        NoteTouch(mkey, iova, bytes);
        return mkey.ReadPayload(iova, out.subspan(done, bytes), ahead) ||
               ReportUnmapped(MkeyOf(mkey));
      });
}

bool Scatter(const Pd& pd, std::span<const Sge> sges, uint32_t offset,
             std::span<const std::byte> data, bool last) {
  return ForEachPiece(
      pd, sges, Access::kLocalWrite, offset, data.size(),
      [&](const Key& mkey, uint64_t iova, size_t done, size_t bytes, uint64_t ahead) {
        return Store(mkey, iova, data.subspan(done, bytes), last ? 0 : ahead);
      });
}

}  // namespace simverbs::sim
