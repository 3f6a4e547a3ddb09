// Puts into words what speaks against each suspect.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "blame.h"

namespace simverbs::mesh {

inline constexpr char kTooFewLossesOnAPath[] =
    "so few losses cannot show whether one of the two NICs is at fault, or something between them";

// The doubt that is left about a lossy group.
std::string DoubtAbout(const Suspect& group);

// "the NIC of n7 on rail 2".
std::string TitleOf(const Table& table, const Suspect& suspect);

// The blame's suspects, the worst first, without those that are left with nothing to explain.
std::vector<Suspect> WithEvidence(const Table& table, const Blame& blame);

}  // namespace simverbs::mesh
