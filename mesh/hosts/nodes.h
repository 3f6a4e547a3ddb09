// Collects the nodes that the parser of any form finds, and checks them against each other.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cells.h"
#include "simverbs/mesh/hosts_file.h"

namespace simverbs::mesh::hosts {

struct NodeWords {
  Words words{};  // The name and the rails.
  Words switches{};
};

class Nodes {
 public:
  explicit Nodes(const std::string& path) : file_{path} {}

  // Each node that a line stands for. Its ranges count up together, and a switch without a range is
  // that of all its nodes.
  absl::StatusOr<std::vector<NodeWords>> Expand(const NodeWords& line, size_t number);
  // A node that is a name alone has no rail. It may come again, as in a batch system's list.
  absl::Status Add(HostsLine line);
  // Such a file has a line for each interface, so its names are checked more strictly.
  void NoteALineOfEtcHosts() { is_like_etc_hosts_ = true; }
  void Warn(size_t number, const std::string& what);
  // Each of these names its own file.
  void Warn(const Words& warnings);

  // Ends the use of this object.
  absl::StatusOr<HostsFile> Finish();

 private:
  HostsFile file_;
  size_t expanded_words_ = 0;
  bool is_like_etc_hosts_ = false;
  bool has_repeated_address_ = false;
  // Each gives the number of a line.
  std::map<std::string, size_t> names_;
  std::map<std::string, size_t> addresses_;
};

}  // namespace simverbs::mesh::hosts
