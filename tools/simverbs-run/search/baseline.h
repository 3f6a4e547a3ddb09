// The findings that a project has accepted for now. docs/search.md has the format of the file.
#pragma once

#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"

namespace simverbs::tools::runner {

class Baseline {
 public:
  static absl::StatusOr<Baseline> Read(const std::string& path);

  bool Accepts(const std::string& cause) const { return comments_.contains(cause); }
  std::set<std::string> causes() const;
  // The file for `new_causes`. Those that this one has keep the comments above them.
  std::string Rewritten(const std::set<std::string>& new_causes) const;

 private:
  std::string preamble_;
  std::map<std::string, std::string> comments_;  // By cause.
  std::string postscript_;
};

}  // namespace simverbs::tools::runner
