// Finds a send whose buffer changes in flight, by a hash at its post and one at its last packet.
#include <algorithm>
#include <array>
#include <bit>
#include <cinttypes>
#include <span>
#include <string>

#include "hca/hca.h"

namespace simverbs::sim {
namespace {

const Key* RegionOf(const Qp& qp, const Sge& sge) {
  return CheckAccess({qp.pd, 0, sge.lkey, Access::kNone, sge.address, sge.length});
}

// Each step is invertible, so a change within one word always shows.
uint64_t MixWord(uint64_t hash, uint64_t word) {
  return std::rotl(hash ^ word, 23) * 0x9e3779b97f4a7c15;
}

// Never 0. It has four independent lanes, so that the processor overlaps their multiplications.
uint64_t HashOfBuffer(const Qp& qp, std::span<const Sge> sges) {
  constexpr size_t kLanes = 4;
  std::array<uint64_t, kLanes> lanes{};
  for (const Sge& sge : sges) {
    const Key* region = RegionOf(qp, sge);
    for (uint64_t done = 0; region != nullptr && done < sge.length;) {
      std::array<uint64_t, 512> words;
      const size_t bytes = std::min<size_t>(sizeof words, sge.length - done);
      const size_t last_row = (bytes - 1) / sizeof lanes * kLanes;
      std::fill_n(&words[last_row], kLanes, 0);
      const std::span<std::byte> piece = std::as_writable_bytes(std::span(words)).first(bytes);
      if (!region->Read(sge.address + done, piece, sge.length - done - bytes)) break;
      for (size_t row = 0; row <= last_row; row += kLanes) {
        for (size_t lane = 0; lane < kLanes; ++lane)
          lanes[lane] = MixWord(lanes[lane], words[row + lane]);
      }
      done += bytes;
    }
  }
  uint64_t hash = 0;
  for (const uint64_t lane : lanes) hash = MixWord(hash, lane);
  return hash == 0 ? 1 : hash;
}

// Whether a READ or an atomic in the send queue has its result go to some of those bytes.
bool IsSinkOfQueuedRead(Qp& qp, uint64_t address, uint32_t length) {
  uint32_t reads_left = qp.reads_queued;
  for (uint64_t sequence = qp.sq.head; reads_left != 0; ++sequence) {
    if (!AwaitsData(qp.sq[sequence].opcode)) continue;
    --reads_left;
    for (const Sge& sink : qp.sq.SgesOf(sequence)) {
      const Key* region = RegionOf(qp, sink);
      if (region == nullptr) continue;
      const uint64_t start = region->AddressOf(sink.address);
      if (start < address + length && address < start + sink.length) return true;
    }
  }
  return false;
}

bool HasUnflushedWrites(const Hardware& hardware, const NodeView& node) {
  return std::ranges::any_of(node.devices, [&](DeviceIndex device) {
    return hardware.devices[device]->write_order.has_unflushed_writes();
  });
}

// Whether the bytes are due to change with no mistake of the program's.
bool MayChangeRightly(Qp& qp, const Sge& sge) {
  const Key* region = RegionOf(qp, sge);
  if (region == nullptr) return false;
  if (region->is_device_memory && HasUnflushedWrites(qp.device->hardware, *qp.device->node))
    return true;
  return IsSinkOfQueuedRead(qp, region->AddressOf(sge.address), sge.length);
}

}  // namespace

[[gnu::noinline]] void WatchBuffer(Qp& qp, SendWqe& wqe, std::span<const Sge> sges) {
  if (sges.empty()) return;
  if (std::ranges::none_of(sges, [&](const Sge& sge) { return MayChangeRightly(qp, sge); }))
    wqe.checksum = HashOfBuffer(qp, sges);
}

[[gnu::noinline]] void CheckUnchanged(const Qp& qp, SendWqe& wqe, std::span<const Sge> sges) {
  if (wqe.checksum == HashOfBuffer(qp, sges)) return;
  wqe.checksum = 0;
  ReportAt(qp, wqe.site, MisuseKind::kBufferReuse,
           Format("the buffer of %s %" PRIu64 " on QP %u changed before its completion",
                  std::string(Name(wqe.opcode)).c_str(), wqe.id, qp.number));
}

}  // namespace simverbs::sim
