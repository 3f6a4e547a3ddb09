// On InfiniBand, a low rate may be all that shows a slow receiver. But an outage lowers a rate too.
// Only a slow receiver makes its senders wait for credits, and their pings wait longer than usual.
#pragma once

#include <vector>

#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

// The table's, but for those on InfiniBand whose low rate an outage may explain.
std::vector<Intake> TellingIntakes(const Table& table);

}  // namespace simverbs::mesh
