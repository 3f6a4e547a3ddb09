// One run: the servers, then the program, and the end of them all.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "crashes.h"
#include "fabric.h"
#include "request.h"
#include "simverbs/wire/calls.h"

namespace simverbs::tools::runner {

struct ProcessEnd {
  bool succeeded() const { return wait_status == 0 && !ended_by_us; }

  std::string command{};
  std::string host{};  // Empty for a program that was not put on one.
  int wait_status = 0;
  bool ended_by_us = false;
  SIMVERBS_FIELDS(command, host, wait_status, ended_by_us)
};

struct RunResult {
  ProcessEnd program{};
  std::vector<ProcessEnd> servers{};
  bool timed_out = false;  // It was ended as a hang, for either of the next two reasons too.
  bool deadlocked = false;
  bool ran_out_of_real_time = false;
  Duration elapsed{};
  wire::Snapshot fabric{};            // With waits after a timeout.
  std::optional<ProcessEnd> check{};  // If it was run.
  std::optional<ProcessEnd> probe{};  // The same. One that hung was ended by us.
  Duration probe_time{};
  std::vector<Crash> crashes{};
  std::string unready{};    // Why the program was never started, if --ready held it back.
  std::string lingering{};  // With --await-servers, the host of the first that did not end.
  // These are for a deterministic run, and the last two only for one that hung.
  std::optional<server::Repeatability> repeatability{};
  std::vector<std::string> threads{};
  std::vector<std::string> stuck_in{};  // As DeterministicRun::FunctionsOfThreads.
  SIMVERBS_FIELDS(program, servers, timed_out, deadlocked, ran_out_of_real_time, elapsed, fabric,
                  check, probe, probe_time, crashes, unready, lingering, repeatability, threads,
                  stuck_in)
};

// In a deterministic run, the real time that may pass before virtual time reaches `timeout`.
constexpr Duration RealLimitBehind(Duration timeout) {
  return 2 * timeout + std::chrono::seconds(10);
}

// `settings` are the request's, with its streams and observer. It fails only if nothing could be
// started.
absl::StatusOr<RunResult> Run(const Request& request, const server::Settings& settings);

}  // namespace simverbs::tools::runner
