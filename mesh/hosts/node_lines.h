// The form without a header, in which the order of a line's words says what each is:
//
//   n0 10.0.0.1 10.1.0.1 switch=a   a name, its rails, and settings
//   10.0.0.1 n0 n0.lan              as in /etc/hosts
//   gpu[01-02],cpu[05-06]           a Slurm hostlist
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "cells.h"
#include "nodes.h"

namespace simverbs::mesh::hosts {

// Such as "127.0.0.1 localhost".
bool IsStockLineOfEtcHosts(const Words& cells);

// The words of each line from the index `first` on. Empty lines, columns that are empty throughout
// and the stock lines of /etc/hosts are left out.
absl::StatusOr<std::vector<Row>> RowsOfWords(const Source& source, size_t first);

absl::Status ReadNodeLines(const Source& source, const std::vector<Row>& rows, Nodes& nodes);

}  // namespace simverbs::mesh::hosts
