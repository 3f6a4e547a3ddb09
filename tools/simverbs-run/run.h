// One run: the servers, then the program, and the end of them all.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "crashes.h"
#include "request.h"
#include "simverbs/wire/calls.h"

namespace simverbs::tools::runner {

struct ProcessEnd {
  std::string command{};
  std::string host{};  // Empty for a program that was not put on one.
  int wait_status = 0;
  bool ended_by_us = false;
  SIMVERBS_FIELDS(command, host, wait_status, ended_by_us)
};

struct RunResult {
  ProcessEnd program{};
  std::vector<ProcessEnd> servers{};
  bool timed_out = false;
  Duration elapsed{};
  wire::Snapshot fabric{};            // With waits after a timeout.
  std::optional<ProcessEnd> check{};  // If it was run.
  std::vector<Crash> crashes{};
  std::string unready{};  // Why the program was never started, if --ready held it back.
  SIMVERBS_FIELDS(program, servers, timed_out, elapsed, fabric, check, crashes, unready)
};

inline Time WallTime() { return std::chrono::steady_clock::now().time_since_epoch(); }

// `settings` are the request's, with its streams and observer. It fails only if nothing could be
// started.
absl::StatusOr<RunResult> Run(const Request& request, const server::Settings& settings);

}  // namespace simverbs::tools::runner
