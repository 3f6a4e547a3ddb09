#include "run/ready_command.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "simverbs/text/display.h"
#include "simverbs/text/words.h"

namespace simverbs::harness {

ReadyCommand::ReadyCommand(Command command, Launcher::Placement placement)
    : command_(std::move(command)), placement_(std::move(placement)) {
  placement_.in_background = true;
}

ReadyCommand::ReadyCommand(const ClusterHost& server, size_t host)
    : ReadyCommand(
          server.ready,
          {.name = "ready" + std::to_string(host), .host = host, .folder = server.folder}) {}

// Each try costs a process, so a slow server is asked less and less often.
bool ReadyCommand::IsDue(Time now, Time start) const {
  if (attempt_ == nullptr) return true;
  return !is_running() && now - tried_at_ >= std::max(kPauseBetweenTries, (tried_at_ - start) / 10);
}

void ReadyCommand::Try(Supervisor& supervisor) {
  CloseOutput();
  placement_.output = memfd_create("ready", MFD_CLOEXEC);
  tried_at_ = supervisor.Now();
  attempt_ = &supervisor.Start(command_.shown, command_.words, placement_);
}

std::string ReadyCommand::FailureWhen(const std::string& event) const {
  const std::string said =
      placement_.output < 0 || is_running() ? said_ : LastLineIn(placement_.output);
  return Quote(command_.shown) + " had not succeeded when " + event +
         (said.empty() ? "" : "; it said: " + EscapeBytes(said));
}

void ReadyCommand::CloseOutput() {
  if (placement_.output < 0) return;
  said_ = LastLineIn(placement_.output);
  close(std::exchange(placement_.output, -1));
}

std::string LastLineIn(int fd) {
  std::ifstream file("/proc/self/fd/" + std::to_string(fd));
  std::string last;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty()) last = line.substr(0, 200);
  }
  return last;
}

}  // namespace simverbs::harness
