// Reads hosts files as people have them, and Slurm's topology.conf. Safe on any thread, and on any
// bytes. Each INVALID_ARGUMENT says what is wrong, and starts with the file and the line's number.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace simverbs::mesh {

inline constexpr uint32_t kMaxNodes = 4096;
inline constexpr uint32_t kMaxRails = 32;
inline constexpr size_t kMaxNameBytes = 64;
inline constexpr size_t kMaxHostsFileBytes = size_t{8} << 20;

// One node. A line with a range, such as node[01-16], gives several.
struct HostsLine {
  size_t number = 0;
  std::string name{};
  std::vector<std::string> rails{};     // An address or a host name for each.
  std::vector<std::string> switches{};  // One for each rail; or none, on any line.
};

struct HostsFile {
  std::string path{};
  std::vector<HostsLine> lines{};
  std::vector<std::string> warnings{};
};

absl::StatusOr<HostsFile> ParseHosts(std::string_view text, const std::string& path);
absl::StatusOr<HostsFile> ReadHosts(const std::string& path);

// topology_conf.cc
// The nodes of each leaf switch, in the order of the file, each with its one switch and no rail.
absl::StatusOr<std::vector<HostsLine>> ParseTopology(std::string_view text,
                                                     const std::string& path);
// By the name of each node in lower case, its switch.
absl::StatusOr<std::map<std::string, std::string>> ReadTopology(const std::string& path);
// Null if the node is not there, with its domain or without.
const std::string* SwitchIn(const std::map<std::string, std::string>& topology,
                            const std::string& node);
// Gives each node that has no switch the one in that file.
absl::Status AddTopology(const std::string& path, HostsFile& hosts);

}  // namespace simverbs::mesh
