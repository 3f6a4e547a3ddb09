// A command that says whether a server is ready. It is tried again and again, until it exits 0.
#pragma once

#include <chrono>
#include <string>

#include "processes/supervisor.h"

namespace simverbs::harness {

class ReadyCommand {
 public:
  static constexpr Duration kPauseBetweenTries = std::chrono::milliseconds(20);

  ReadyCommand(Command command, Launcher::Placement placement);
  // That of a cluster's server, on its own host.
  ReadyCommand(const ClusterHost& server, size_t host);
  ReadyCommand(const ReadyCommand&) = delete;
  ReadyCommand& operator=(const ReadyCommand&) = delete;
  ~ReadyCommand() { CloseOutput(); }

  // Whether it is time for the next try, for a server that was started at `start`.
  bool IsDue(Time now, Time start) const;
  void Try(Supervisor& supervisor);
  bool is_running() const { return attempt_ != nullptr && attempt_->is_running; }
  bool has_succeeded() const {
    return attempt_ != nullptr && !attempt_->is_running && attempt_->end.wait_status == 0;
  }

  // "'redis-cli ping' had not succeeded when time ran out; it said: Connection refused".
  std::string FailureWhen(const std::string& event) const;

 private:
  void CloseOutput();

  const Command command_;
  Launcher::Placement placement_;
  const Child* attempt_ = nullptr;
  Time tried_at_{};
  std::string said_;  // By the attempt before that one.
};

// The last line that is not empty, of the file that `fd` is open on.
std::string LastLineIn(int fd);

}  // namespace simverbs::harness
