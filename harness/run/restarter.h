// Ends the processes of a host that a fault has struck, and starts its command again when it is
// back.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "run/run_in_progress.h"

namespace simverbs::harness {

class Restarter {
 public:
  explicit Restarter(RunInProgress& run);

  // As RunInProgress::Await, but through each of the program's lives.
  bool AwaitProgram(Time deadline);
  // From then on, a host whose outage the fabric has ended stays down until it is released.
  void HoldRestarts() { holds_restarts_ = true; }
  // When the first of those outages was to end; nothing if no restart is held.
  std::optional<Time> NextHeldRestart() const;
  // It gives the host, if that is a server's.
  std::optional<size_t> ReleaseNextRestart();
  // From then on, no command starts again.
  void Stop() { has_stopped_ = true; }
  // How a server ended. A failure of its own is not undone by a later reboot.
  ProcessEnd EndOfServer(size_t host) const;
  const std::set<size_t>& restarted_servers() const { return restarted_servers_; }

 private:
  void OnEvent(const server::HostEvent& event);
  void OnKill(const server::HostEvent& event);
  // False if no server was started for it.
  bool Restart(const server::HostEvent& event);
  bool IsProgramToRestart() const;

  RunInProgress& run_;
  std::map<size_t, ProcessEnd> first_failures_;
  std::map<size_t, Time> ends_of_outages_;  // By host.
  std::multimap<Time, server::HostEvent> held_restarts_;
  std::set<size_t> restarted_servers_;
  bool has_program_ended_ = false;
  bool holds_restarts_ = false;
  bool has_stopped_ = false;
};

}  // namespace simverbs::harness
