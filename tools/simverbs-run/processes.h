// Starting the user's processes on a fabric, and finding all that descend from them.
#pragma once

#include <sys/resource.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fabric.h"
#include "signals.h"

namespace simverbs::tools::runner {

class Launcher {
 public:
  // From then on, descendants whose parents have ended become our children. With --json the
  // processes' stdout is our stderr.
  static absl::StatusOr<Launcher> For(const Fabric& fabric, const Signals& signals,
                                      const Request& request);

  // Without a `host` it stays on whichever the environment says. A server gets no stdin, and a
  // process group of its own, which keeps the terminal's signals from it.
  pid_t Start(std::vector<std::string> command, std::optional<size_t> host, bool is_server) const;

  // The file that crashing processes write to, in a search.
  const std::string& crash_notes() const { return crash_notes_; }

 private:
  Launcher(const Signals& signals, const Request& request)
      : signals_(&signals), request_(&request) {}

  const Signals* signals_;
  const Request* request_;
  std::string crash_notes_;
  std::vector<std::pair<std::string, std::string>> environment_;
  rlimit descriptors_{};
};

struct Descendant {
  pid_t pid = 0;
  pid_t group = 0;
  bool busy = false;  // It runs, or waits for a disk.
};

// Those that have not ended.
std::vector<Descendant> LiveDescendants();

}  // namespace simverbs::tools::runner
