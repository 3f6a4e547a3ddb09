// From the bytes of a script to lines of words.
#pragma once

#include <string_view>
#include <vector>

#include "simverbs/sim/script.h"

namespace simverbs::sim {

// The lines that hold words, whatever the encoding, line ends, spacing and comments.
std::vector<ScriptLine> SplitLines(std::string_view text);

}  // namespace simverbs::sim
