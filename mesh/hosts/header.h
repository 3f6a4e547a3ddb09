// Finds the header of a table.
#pragma once

#include <optional>
#include <string>

#include "cells.h"

namespace simverbs::mesh::hosts {

// The index of the header's line, if the file has one.
std::optional<size_t> FindHeader(const Source& source);

// The line without the # of headings such as "NIC #1", which starts no comment.
std::string HeaderText(const std::string& line);

// Whether the words have both a name's heading and a rail's or a switch's, and no address.
bool IsAClearHeader(const Words& words);

}  // namespace simverbs::mesh::hosts
