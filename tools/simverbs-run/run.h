// One run: the servers, then the program, and the end of them all.
#pragma once

#include <string>
#include <vector>

#include "request.h"
#include "simverbs/wire/calls.h"

namespace simverbs::tools::runner {

struct ProcessEnd {
  std::string command{};
  std::string host{};  // Empty for a program that was not put on one.
  int wait_status = 0;
  bool ended_by_us = false;
};

struct RunResult {
  ProcessEnd program{};
  std::vector<ProcessEnd> servers{};
  bool timed_out = false;
  Duration elapsed{};
  wire::Snapshot fabric{};  // With waits after a timeout.
};

// `settings` are the request's, with its streams and observer. It fails only if nothing could be
// started.
absl::StatusOr<RunResult> Run(const Request& request, const server::Settings& settings);

}  // namespace simverbs::tools::runner
