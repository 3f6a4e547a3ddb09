// The fixed words of version 1 of the mesh lines, which docs/reference/formats.md describes. Each
// list is in the order of its enum or variant.
#pragma once

#include <cstdint>
#include <string_view>

namespace simverbs::mesh {

inline constexpr uint64_t kVersion = 1;

inline constexpr std::string_view kTypes[] = {"start", "pair", "heard", "port",
                                              "end",   "nic",  "load"};
inline constexpr std::string_view kReaches[] = {"nothing", "request", "message"};
inline constexpr std::string_view kLosses[] = {"unknown", "client's", "server's"};
inline constexpr std::string_view kPatterns[] = {"incast", "permutation", "local"};

// Whether the text has `key` with a whole number as its value. A command that a launcher echoes,
// such as grep '"simverbs_mesh":', has the key without one.
bool HasKeyWithVersion(std::string_view text, std::string_view key);

}  // namespace simverbs::mesh
