// What is typical of a table's pairs, and beyond which one is an outlier.
#pragma once

#include <map>

#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

// By Table::LinkGbps.
std::map<double, Norm> LatencyNorms(const Table& table, const Margins& margins);
// For the pairs whose Table::LinkGbps is that.
Norm BandwidthNorm(const Table& table, double link_gbps, const Margins& margins);

}  // namespace simverbs::mesh
