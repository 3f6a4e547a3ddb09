#include "memory/keys.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstring>
#include <optional>
#include <span>
#include <string>

#include "simverbs/core/check.h"
#include "simverbs/text/format.h"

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

}  // namespace

bool Key::Read(uint64_t at, std::span<std::byte> out, uint64_t ahead) const {
  if (space != nullptr) return space->Read(AddressOf(at), out, ahead);
  std::memcpy(out.data(), reinterpret_cast<const void*>(AddressOf(at)), out.size());
  return true;
}

bool Key::ReadPayload(uint64_t at, std::span<std::byte> out, uint64_t ahead) const {
  return space != nullptr ? space->ReadPayload(AddressOf(at), out, ahead) : Read(at, out, ahead);
}

bool Key::Write(uint64_t at, std::span<const std::byte> data, uint64_t ahead) const {
  // A dead process's pages stay pinned for as long as its regions last, so a write there succeeds.
  if (space != nullptr) return space->Write(AddressOf(at), data, ahead) || space->has_ended();
  std::memcpy(reinterpret_cast<void*>(AddressOf(at)), data.data(), data.size());
  return true;
}

void KeyTable::Insert(Key& key) {
  if (keys_.size() <= key.number()) keys_.resize(key.number() + 1);
  SIMVERBS_CHECK(key.number() != 0 && keys_[key.number()] == nullptr);
  keys_[key.number()] = &key;
}

void KeyTable::Erase(const Key& key) {
  SIMVERBS_CHECK(At(key.key) == &key);
  keys_[key.number()] = nullptr;
}

std::string WhyRefused(const Dma& dma) {
  if (dma.key == 0 && dma.remote())
    return "uses key 0x0: it was never set, or is that of a region without " +
           std::string(RightName(dma.access)) + " access (" + FlagName(dma.access) + ")";
  const Key* mkey = dma.pd->keys->At(dma.key);
  if (mkey == nullptr || mkey->pd->device_index != dma.pd->device_index)
    return Format("uses key 0x%x, which no live region or window has", dma.key);
  const std::string name = Format("%s %u", mkey->is_window ? "window" : "region", mkey->number());
  if (mkey->key != dma.key)
    return Format("uses the stale key 0x%x; %s now has 0x%x", dma.key, name.c_str(), mkey->key);
  if (mkey->pd != dma.pd) return "uses " + name + " of another protection domain";
  if (mkey->is_window) {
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

std::optional<Dma> FindBadSge(const KeyDomain& pd, std::span<const Sge> sges, Access access) {
  for (const Sge& sge : sges) {
    const Dma dma{&pd, 0, sge.lkey, access, sge.address, sge.length};
    if (sge.length != 0 && CheckAccess(dma) == nullptr) return dma;
  }
  return std::nullopt;
}

[[gnu::noinline]] uint64_t Checksum(const KeyDomain& pd, std::span<const Sge> sges) {
  uint64_t sum = 0;
  for (const Sge& sge : sges) {
    const Key* mkey = CheckAccess({&pd, 0, sge.lkey, Access::kNone, sge.address, sge.length});
    for (uint64_t done = 0; mkey != nullptr && done < sge.length;) {
      std::array<uint64_t, 512> words;
      const size_t bytes = std::min<size_t>(sizeof words, sge.length - done);
      words[(bytes - 1) / 8] = 0;
      const std::span<std::byte> piece = std::as_writable_bytes(std::span(words)).first(bytes);
      if (!mkey->Read(sge.address + done, piece, sge.length - done - bytes)) break;
      for (size_t i = 0; i * 8 < bytes; ++i)
        sum = std::rotl(sum ^ words[i], 23) * 0x9e3779b97f4a7c15;
      done += bytes;
    }
  }
  return sum == 0 ? 1 : sum;
}

}  // namespace simverbs::sim
