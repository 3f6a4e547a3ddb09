#include "hca/dma.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cinttypes>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "hca/report.h"

namespace simverbs::sim {
namespace {

const char* RightName(Access access) {
  switch (access) {
    case Access::kLocalWrite: return "local write";
    case Access::kRemoteWrite: return "remote write";
    case Access::kRemoteRead: return "remote read";
    default: return "remote atomic";
  }
}

std::string FlagName(Access access) {
  std::string flag = std::string("IBV_ACCESS_") + RightName(access);
  for (char& letter : flag) letter = letter == ' ' ? '_' : static_cast<char>(std::toupper(letter));
  return flag;
}

std::string WhyRefused(const Dma& dma) {
  if (dma.key == 0 && dma.remote())
    return "uses key 0x0: it was never set, or is that of a region without " +
           std::string(RightName(dma.access)) + " access (" + FlagName(dma.access) + ")";
  const Mkey* mkey = MkeyAt(dma.pd->host->core, dma.key);
  if (mkey == nullptr || mkey->host != dma.pd->host)
    return Format("uses key 0x%x, which no live region or window has", dma.key);
  const std::string name = Format("%s %u", mkey->is_window() ? "window" : "region", mkey->number());
  if (mkey->key != dma.key)
    return Format("uses the stale key 0x%x; %s now has 0x%x", dma.key, name.c_str(), mkey->key);
  if (mkey->pd != dma.pd) return "uses " + name + " of another protection domain";
  if (mkey->is_window()) {
    if (!dma.remote()) return "uses " + name + " as a local key";
    if (mkey->region == nullptr) return "uses " + name + ", which is not bound";
    if (mkey->window_type == WindowType::kType2 && mkey->bound_qp != dma.qp)
      return "uses " + name + ", which another QP bound";
  }
  if (!Has(mkey->access, dma.access))
    return "needs " + std::string(RightName(dma.access)) + " access, which " + name + " lacks (" +
           FlagName(dma.access) + ")";
  if (dma.iova < mkey->iova)
    return "starts " + Count(mkey->iova - dma.iova, "byte") + " before " + name;
  return "runs " + Count(dma.iova - mkey->iova + dma.length - mkey->length, "byte") + " past " +
         name;
}

uint64_t AddressOf(const Mkey& mkey, uint64_t iova) { return mkey.address + (iova - mkey.iova); }

bool ReadMemory(const Mkey& mkey, uint64_t iova, std::span<std::byte> out, uint64_t ahead) {
  if (mkey.space != nullptr) return mkey.space->Read(AddressOf(mkey, iova), out, ahead);
  std::memcpy(out.data(), reinterpret_cast<const void*>(AddressOf(mkey, iova)), out.size());
  return true;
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
    const Mkey* mkey = CheckAccess({&pd, 0, sge.lkey, access, sge.address, sge.length});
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

bool Load(const Mkey& mkey, uint64_t iova, std::span<std::byte> out, uint64_t ahead) {
  mkey.host->core.recorder.Emit<record::MemoryTouched>(mkey.host->index, AddressOf(mkey, iova),
                                                       out.size());
  return ReadMemory(mkey, iova, out, ahead) || ReportUnmapped(mkey);
}

bool Store(const Mkey& mkey, uint64_t iova, std::span<const std::byte> data, uint64_t ahead) {
  const uint64_t address = AddressOf(mkey, iova);
  mkey.host->core.recorder.Emit<record::MemoryTouched>(mkey.host->index, address, data.size());
  // A dead process's pages stay pinned for as long as its regions last, so a write there succeeds.
  if (mkey.space != nullptr)
    return mkey.space->Write(address, data, ahead) || mkey.space->has_ended() ||
           ReportUnmapped(mkey);
  std::memcpy(reinterpret_cast<void*>(address), data.data(), data.size());
  return true;
}

bool Gather(const Pd& pd, std::span<const Sge> sges, uint32_t offset, std::span<std::byte> out) {
  return ForEachPiece(
      pd, sges, Access::kNone, offset, out.size(),
      [&](const Mkey& mkey, uint64_t iova, size_t done, size_t bytes, uint64_t ahead) {
        return Load(mkey, iova, out.subspan(done, bytes), ahead);
      });
}

bool Scatter(const Pd& pd, std::span<const Sge> sges, uint32_t offset,
             std::span<const std::byte> data, bool last) {
  return ForEachPiece(
      pd, sges, Access::kLocalWrite, offset, data.size(),
      [&](const Mkey& mkey, uint64_t iova, size_t done, size_t bytes, uint64_t ahead) {
        return Store(mkey, iova, data.subspan(done, bytes), last ? 0 : ahead);
      });
}

std::optional<Dma> FindBadSge(const Pd& pd, std::span<const Sge> sges, Access access) {
  for (const Sge& sge : sges) {
    const Dma dma{&pd, 0, sge.lkey, access, sge.address, sge.length};
    if (sge.length != 0 && CheckAccess(dma) == nullptr) return dma;
  }
  return std::nullopt;
}

[[gnu::noinline]] uint64_t Checksum(const Pd& pd, std::span<const Sge> sges) {
  uint64_t sum = 0;
  for (const Sge& sge : sges) {
    const Mkey* mkey = CheckAccess({&pd, 0, sge.lkey, Access::kNone, sge.address, sge.length});
    for (uint64_t done = 0; mkey != nullptr && done < sge.length;) {
      std::array<uint64_t, 512> words;
      const size_t bytes = std::min<size_t>(sizeof words, sge.length - done);
      words[(bytes - 1) / 8] = 0;
      const std::span<std::byte> piece = std::as_writable_bytes(std::span(words)).first(bytes);
      if (!ReadMemory(*mkey, sge.address + done, piece, sge.length - done - bytes)) break;
      for (size_t i = 0; i * 8 < bytes; ++i)
        sum = std::rotl(sum ^ words[i], 23) * 0x9e3779b97f4a7c15;
      done += bytes;
    }
  }
  return sum == 0 ? 1 : sum;
}

}  // namespace simverbs::sim
