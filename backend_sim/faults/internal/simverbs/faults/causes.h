// How the searches tell one finding from another. Safe on any thread.
#pragma once

#include <string>
#include <string_view>

#include "simverbs/sim/misuse.h"
#include "simverbs/sim/violation.h"

namespace simverbs::sim {

// A key that is the same for violations whose `gist` differs only in its quantities.
std::string CauseOf(ViolationKind kind, std::string_view gist);

// The violation that a report of the misuse checker stands for.
ViolationKind KindOf(MisuseKind kind);

}  // namespace simverbs::sim
