// Runs the user's programs many times over, several runs at once. Each run has a process of ours to
// itself, with a fabric of its own. While this lives it takes SIGINT, SIGTERM and SIGHUP.
#pragma once

#include <signal.h>

#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "run.h"

namespace simverbs::tools::runner {

// One run, and how long it is given.
struct Order {
  search::Trial trial{};
  Duration limit{};
  bool servers_end = true;  // Whether they do so by themselves, after a run without faults.
  bool awaits_servers = false;
  bool explains = false;  // As Settings::explains.
};

struct Outcome {
  RunResult result{};
  // The last 64 KiB of each.
  std::string program_output{};
  std::string server_output{};
};

class Workers {
 public:
  using Make = std::function<Order(uint64_t index)>;
  using Take = std::function<void(uint64_t index, Outcome outcome)>;

  explicit Workers(const Request& request);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  // Starts the runs from 0 up to `count`, in order. At `deadline` or a signal it abandons those
  // that are going on. It calls `on_progress` several times a second, with the number that are
  // done. It fails if a run cannot be started.
  absl::Status Run(uint64_t count, const Make& make, const Take& take, Time deadline,
                   const std::function<void(uint64_t done)>& on_progress);
  bool interrupted() const { return interrupted_; }

 private:
  struct Pipe;
  class Worker;

  size_t Jobs() const;
  int QuietestProcessor(const std::list<Worker>& workers) const;
  void Await(std::list<Worker>& workers, Time until);

  const Request& request_;
  std::vector<int> processors_;  // Those that we may use.
  sigset_t signals_before_{};
  int signal_fd_ = -1;
  bool interrupted_ = false;
};

}  // namespace simverbs::tools::runner
