// A table with blanks between its cells, so that a heading with a blank looks like two.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cells.h"

namespace simverbs::mesh::hosts {

// One heading for each word of the rows. Nothing if the header cannot be parted so.
std::optional<Words> HeadingsFor(const std::string& header, const std::vector<Row>& rows);

// For a header such as "Node Addresses Switch", which only sums up the columns. It puts "switch="
// before the last words of each row, and says whether the rows can then be read as plain lines.
bool MakePlainLines(const std::string& header, std::vector<Row>& rows);

// Whether the headings are a name, rails that count up, and switches, as far as they are known.
bool AreInTheOrderOfALine(const Words& headings);

}  // namespace simverbs::mesh::hosts
