// The parts of a cluster at which packets may be lost, and which of them a probe or a flow crosses.
// The parts of each kind are numbered from 0.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "losses.h"

namespace simverbs::mesh {

// From the narrowest to the broadest.
enum class PartKind { kNic, kNode, kUplinks, kSwitch, kAllUplinks, kRail, kFabric };
inline constexpr PartKind kPartKinds[] = {
    PartKind::kNic,        PartKind::kNode, PartKind::kUplinks, PartKind::kSwitch,
    PartKind::kAllUplinks, PartKind::kRail, PartKind::kFabric};

inline bool IsShared(PartKind kind) { return kind > PartKind::kNode; }

size_t NumberOfParts(const Table& table, PartKind kind);

// The parts of one kind that a probe or a flow crosses at its two ends, where it crosses any.
struct CrossedParts {
  std::optional<uint32_t> senders;
  std::optional<uint32_t> receivers;
};
CrossedParts PartsCrossedBy(const Table& table, PartKind kind, const Loss& trial);

// Calls `visit(part, has_sender, has_receiver)` once for each of those.
template <typename Visit>
void ForEachPart(const Table& table, PartKind kind, const Loss& trial, Visit visit) {
  const auto [senders, receivers] = PartsCrossedBy(table, kind, trial);
  if (senders) visit(*senders, true, senders == receivers);
  if (receivers && receivers != senders) visit(*receivers, false, true);
}

// The parts of that kind which all the losses cross. There are at most two.
std::vector<uint32_t> PartsInCommon(const Table& table, PartKind kind,
                                    const std::vector<Loss>& losses);

// The suspect for a part that has those losses.
Suspect SuspectAt(const Table& table, PartKind kind, uint32_t part,
                  const std::vector<Loss>& losses);

}  // namespace simverbs::mesh
