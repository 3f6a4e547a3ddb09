// What simverbs-run's command line asks for.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "simverbs/output/files.h"
#include "simverbs/server/settings.h"
#include "suppressions.h"

namespace simverbs::tools::runner {

inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;
inline constexpr int kTimedOut = 124;

struct Request {
  // The streams and the observer are left null.
  server::Settings settings;
  bool describes_fabric = false;  // Some flag was given that only a new fabric can heed.
  std::string shared_fabric;      // The path of --fabric.

  std::vector<std::string> servers;
  std::vector<std::string> command;
  std::optional<Duration> timeout;

  Suppressions suppressions;
  bool strict = false;
  bool json = false;
  OutputPaths outputs;
  std::vector<std::string> inputs;  // What no output may be.

  std::string help;  // If it is not empty, print it and do no more.
};

absl::StatusOr<Request> ParseRequest(std::span<char* const> argv);

}  // namespace simverbs::tools::runner
