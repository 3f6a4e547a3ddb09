// A table with commas, semicolons or tabs between its cells, as libcsv reads it.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "cells.h"

namespace simverbs::mesh::hosts {

// `header` is the index of its line. Nothing if the header and the rows do not line up as CSV.
absl::StatusOr<std::optional<Grid>> ReadCsvTable(const Source& source, size_t header);

}  // namespace simverbs::mesh::hosts
