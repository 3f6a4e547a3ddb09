// How a search tells one finding from another. Safe on any thread.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "simverbs/sim/misuse.h"
#include "simverbs/sim/violation.h"

namespace simverbs::sim {

// A key that is the same for violations whose `gist` differs only in its quantities:
// "crash: server on hostN was killed by SIGSEGV, in on_reply". Baselines store these.
std::string CauseOf(ViolationKind kind, std::string_view gist);

std::optional<ViolationKind> ViolationNamed(std::string_view name);

// The violation that a report of the misuse checker stands for.
ViolationKind KindOf(MisuseKind kind);

}  // namespace simverbs::sim
