// Starting the user's processes on a fabric, and finding all that descend from them.
#pragma once

#include <sys/resource.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "crashes.h"
#include "fabric.h"
#include "janitor.h"
#include "signals.h"

namespace simverbs::tools::runner {

class Launcher {
 public:
  struct Placement {
    std::string name{};            // By which a schedule knows it.
    std::optional<size_t> host{};  // Without one, it stays on whichever the environment says.
    // It gets no stdin, and a process group of its own, which keeps the terminal's signals from it.
    bool in_background = false;
    int output = -1;  // For its stdout and stderr, in place of ours.
  };

  // From then on, descendants whose parents have ended become our children. With --json the
  // processes' stdout is our stderr.
  static absl::StatusOr<Launcher> For(const Fabric& fabric, const Signals& signals,
                                      const Janitor& janitor, const CrashLog& crash_log,
                                      const Request& request);

  pid_t Start(std::vector<std::string> command, const Placement& placement) const;

 private:
  Launcher(const Signals& signals, const Janitor& janitor, const Request& request)
      : signals_(&signals), janitor_(&janitor), request_(&request) {}

  const Signals* signals_;
  const Janitor* janitor_;
  const Request* request_;
  server::DeterministicRun* deterministic_ = nullptr;
  Environment environment_;
  rlimit descriptors_{};
};

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  bool busy = false;  // It runs, or waits for a disk.
};

// Those that have not ended: on the whole machine, and among our descendants.
std::vector<Process> LiveProcesses();
std::vector<Process> LiveDescendants();

}  // namespace simverbs::tools::runner
