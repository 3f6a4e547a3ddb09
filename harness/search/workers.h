// Runs the user's programs many times over, several runs at once. Each run has a process of ours to
// itself, with a fabric of its own. While this lives it takes the signals that ask us to end.
#pragma once

#include <signal.h>

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "search/input.h"
#include "search/leftover_files.h"
#include "search/order.h"

namespace simverbs::harness {

class Workers {
 public:
  using Make = std::function<Order(uint64_t index)>;
  // It may return an order to be run in that one's place, whose outcome it then gets too.
  using Take =
      std::function<std::optional<Order>(uint64_t index, const Order& order, Outcome outcome)>;

  struct Deadlines {
    Time last_start = kNever;  // Runs in place of others may still start after it.
    Time end = kNever;
  };

  explicit Workers(const Request& request);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  // Starts the runs from 0 up to `count`, in order. At the end or a signal it abandons those
  // that are going on. It calls `on_progress` several times a second, with the number that are
  // done. It fails if a run cannot be started. `take` may move the deadlines.
  absl::Status Run(uint64_t count, const Make& make, const Take& take, const Deadlines& deadlines,
                   const std::function<void(uint64_t done)>& on_progress);
  Input& input() { return input_; }
  bool interrupted() const { return interrupted_; }

 private:
  struct Pipe;
  class Worker;

  size_t Jobs() const;
  int QuietestProcessor(const std::list<Worker>& workers) const;
  bool HasRoomFor(const Order& order, const std::list<Worker>& workers) const;
  void Await(std::list<Worker>& workers, Time until);

  const Request& request_;
  Input input_;
  LeftoverFiles leftover_files_;
  std::vector<int> processors_;  // Those that we may use.
  sigset_t signals_before_{};
  int signal_fd_ = -1;
  bool interrupted_ = false;
};

}  // namespace simverbs::harness
