#include "run/restarter.h"

#include "run/hosts.h"

namespace simverbs::harness {

Restarter::Restarter(RunInProgress& run) : run_(run) {
  run.supervisor.OnHostEvents([this](const server::HostEvent& event) { OnEvent(event); });
}

void Restarter::OnEvent(const server::HostEvent& event) {
  if (event.kind == server::HostEvent::Kind::kKill) {
    OnKill(event);
  } else if (holds_restarts_) {
    held_restarts_.emplace(ends_of_outages_[event.host], event);
  } else {
    Restart(event);
  }
}

void Restarter::OnKill(const server::HostEvent& event) {
  const size_t host = event.host;
  if (host < run_.servers.size() && run_.servers[host]->end.failed())
    first_failures_.emplace(host, run_.servers[host]->end);
  ends_of_outages_[host] = After(run_.supervisor.Now(), event.outage);
  run_.hosts_down[host] = event.outage != Duration::zero();
  run_.has_killed_a_host = true;
  run_.supervisor.KillHost(host);
}

bool Restarter::Restart(const server::HostEvent& event) {
  const size_t host = event.host;
  run_.hosts_down.erase(host);
  if (event.kind == server::HostEvent::Kind::kBoot) run_.supervisor.fabric().Revive(event.host);
  if (has_stopped_) return false;
  const bool restarts_program = run_.program != nullptr && run_.program->host == host &&
                                run_.program->end.was_struck && !has_program_ended_;
  const bool restarts_server = host < run_.servers.size() && run_.HasStarted(host);
  if (restarts_server) restarted_servers_.insert(host);
  if (restarts_server || restarts_program) StartCommandOf(run_, host);
  return restarts_server;
}

std::optional<Time> Restarter::NextHeldRestart() const {
  if (held_restarts_.empty()) return std::nullopt;
  return held_restarts_.begin()->first;
}

std::optional<size_t> Restarter::ReleaseNextRestart() {
  const server::HostEvent event = held_restarts_.extract(held_restarts_.begin()).mapped();
  if (!Restart(event)) return std::nullopt;
  return event.host;
}

bool Restarter::IsProgramToRestart() const {
  if (!run_.program->end.was_struck) return false;
  const auto outage = run_.hosts_down.find(*run_.program->host);
  return outage != run_.hosts_down.end() && outage->second;
}

bool Restarter::AwaitProgram(Time deadline) {
  Supervisor& supervisor = run_.supervisor;
  // Its host may have gone down while the servers were starting.
  if (const std::optional<size_t> host = run_.program->host;
      host && run_.hosts_down.contains(*host))
    supervisor.KillHost(*host);
  supervisor.ServeUntil(deadline, [&] {
    return run_.program->is_running ? supervisor.IsDeadlocked() : !IsProgramToRestart();
  });
  has_program_ended_ = true;
  return run_.Await(*run_.program, supervisor.Now()) && !IsProgramToRestart();
}

ProcessEnd Restarter::EndOfServer(size_t host) const {
  const auto failure = first_failures_.find(host);
  return failure != first_failures_.end() ? failure->second : run_.servers[host]->end;
}

}  // namespace simverbs::harness
