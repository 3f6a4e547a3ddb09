// Finds the header of a table, and parts it into headings where only blanks stand between them.
#pragma once

#include <optional>
#include <string>

#include "cells.h"

namespace simverbs::mesh::hosts {

// The index of the header's line, if the file has one.
std::optional<size_t> FindHeader(const Source& source);

// Such as "Hostname,Rail 1", but not the node "server,ib-server".
bool LooksLikeAHeader(const Words& cells);

// The words of a line or a cell, where quotes hold none together.
Words UnquotedWords(const std::string& line);

// That many headings, or nothing if the line cannot be parted so. A heading may have blanks.
std::optional<Words> HeadingsFor(const std::string& line, size_t columns);

}  // namespace simverbs::mesh::hosts
