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

inline bool IsShared(PartKind kind) { return kind > PartKind::kNode; }

size_t NumberOfParts(const Table& table, PartKind kind);

// The part of that kind which the way between two NICs crosses at its `end`, if it crosses one.
std::optional<uint32_t> PartAt(const Table& table, PartKind kind, Nic end, Nic other);

// The parts of that kind which all the losses cross. There are at most two.
std::vector<uint32_t> PartsInCommon(const Table& table, PartKind kind,
                                    const std::vector<Loss>& losses);

// The suspect for a part that has those losses.
Suspect SuspectAt(const Table& table, PartKind kind, uint32_t part,
                  const std::vector<Loss>& losses);

}  // namespace simverbs::mesh
