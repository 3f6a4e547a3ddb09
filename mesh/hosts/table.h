// The form with a header, in which a column's heading says what it holds:
//
//   Cluster B, March
//   Hostname,BMC IP,Rail 1,Rail 0,Switch
//   n0,10.9.0.1,10.1.0.1,10.0.0.1,leaf0
#pragma once

#include <string>

#include "absl/status/status.h"
#include "cells.h"
#include "nodes.h"

namespace simverbs::mesh::hosts {

// `header` is the index of its line, and `rails` is the value of --rails.
absl::Status ReadTable(const Source& source, size_t header, const std::string& rails, Nodes& nodes);

}  // namespace simverbs::mesh::hosts
