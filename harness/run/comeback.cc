#include "run/comeback.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>
#include <string>

#include "run/ready_command.h"
#include "run/server_time.h"
#include "simverbs/text/format.h"

namespace simverbs::harness {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeToComeBack = 60s;

// Watches one server that a fault has started again. It is back once its `ready` command passes, or
// without such a command, once it listens as it did before.
class Comeback {
 public:
  // Any failure within `grace` shows that it cannot start. Unless it `must_be_back`, nothing else
  // is asked of it.
  Comeback(RunInProgress& run, size_t host, Duration grace, bool must_be_back)
      : run_(run),
        host_(host),
        server_(*run.servers[host]),
        start_(run.supervisor.Now()),
        end_of_grace_(start_ + grace),
        was_up_(run.IsUp(server_)),
        must_listen_(must_be_back && run.listeners_at_start.contains(host)) {
    const std::optional<Cluster>& cluster = run.request.cluster;
    if (must_be_back && was_up_ && cluster && !cluster->hosts[host].ready.empty())
      ready_.emplace(cluster->hosts[host], host);
  }

  // True if there is nothing more to wait for.
  bool Advance(const channel::Snapshot& fabric) {
    const Time now = run_.supervisor.Now();
    if (std::ranges::find(fabric.hosts, host_, &channel::HostStatus::host)->has_listened)
      must_listen_ = false;
    if (!ended_at_ && !run_.IsUp(server_)) ended_at_ = now;
    if (ended_at_) return true;
    // Until then, a `ready` command might only find what the server's last life has left.
    if (now < end_of_grace_) return false;
    if (ready_ && !IsBack() && ready_->IsDue(now, start_)) ready_->Try(run_.supervisor);
    return IsBack();
  }

  // `time_given` is empty if the servers were too busy to be watched for long enough.
  void Judge(std::optional<Duration> time_given) {
    if (ended_at_) return JudgeEnd();
    if (IsBack()) return;
    const std::string end = time_given ? FormatDuration(*time_given) : "the time that it had";
    std::string why = must_listen_ ? "it did not listen within " + end : "";
    if (ready_) why += (why.empty() ? "" : ", and ") + ready_->FailureWhen("time ran out");
    // After a failover it may rightly have another role, such as that of a standby. So one sign
    // alone fails nothing.
    const bool has_failed = time_given && must_listen_ && ready_;
    (has_failed ? run_.result.failed_restarts : run_.result.notes).push_back(Told(why));
  }

 private:
  bool IsBack() const { return ready_ ? ready_->has_succeeded() : !must_listen_; }

  void JudgeEnd() {
    if (server_.end.was_stopped) return;
    if (IsBack() && *ended_at_ >= end_of_grace_) {
      if (was_up_) NoteLateEnd(run_, server_);
      return;
    }
    server_.end.is_late = false;
    if (must_listen_ && !server_.end.failed())
      run_.result.failed_restarts.push_back(Told("it ended before it listened"));
  }

  std::string Told(const std::string& why) const {
    return "the server on " + server_.end.host + " was started again, but " + why;
  }

  RunInProgress& run_;
  const size_t host_;
  Child& server_;
  const Time start_;
  const Time end_of_grace_;
  const bool was_up_;
  bool must_listen_;  // It is false once it has.
  std::optional<ReadyCommand> ready_;
  std::optional<Time> ended_at_;
};

bool IsAServerGoneForGood(const RunInProgress& run) {
  const channel::Snapshot fabric = run.supervisor.fabric().Inspect(false);
  return std::ranges::any_of(fabric.hosts, [&](const channel::HostStatus& device) {
    const auto down = run.hosts_down.find(device.host);
    const bool is_gone = down != run.hosts_down.end() ? !down->second : device.is_dead;
    return device.host < run.servers.size() && is_gone;
  });
}

class Comebacks {
 public:
  Comebacks(RunInProgress& run, Restarter& restarter)
      : run_(run),
        restarter_(restarter),
        // The others may rightly wait for one that is gone. A virtual machine takes minutes to
        // boot.
        must_be_back_(!IsAServerGoneForGood(run) && !run.HasAVm()) {}

  void Await() {
    for (const size_t host : restarter_.restarted_servers()) {
      if (!run_.hosts_down.contains(host)) Watch(host, 0s);
    }
    const Duration time = std::max(kTimeToComeBack, run_.request.settle.value_or(0s));
    bool has_had_its_time = false;
    WhileServersMayEnd(run_, [&] {
      FinishOutages();
      has_had_its_time =
          RunOn(run_.supervisor, time, kMostTurnsOfAWait, [&] { return AdvanceAll(); });
      AdvanceAll();
    });
    if (!run_.IsWorthGoingOn()) return;
    for (Comeback& comeback : comebacks_)
      comeback.Judge(has_had_its_time ? std::optional(time) : std::nullopt);
  }

 private:
  void Watch(size_t host, Duration grace) {
    const bool is_judged = run_.request.Judges(run_.servers[host]->end.host);
    comebacks_.emplace_back(run_, host, grace, must_be_back_ && is_judged);
  }

  bool AdvanceAll() {
    const channel::Snapshot fabric = run_.supervisor.fabric().Inspect(false);
    bool are_done = true;
    for (Comeback& comeback : comebacks_) {
      if (!comeback.Advance(fabric)) are_done = false;
    }
    return are_done;
  }

  // A server may need another to be back, or its old port to be free. So the outages keep their
  // order, and in virtual time their lengths too.
  void FinishOutages() {
    Supervisor& supervisor = run_.supervisor;
    while (const std::optional<Time> due = restarter_.NextHeldRestart()) {
      if (run_.request.settings.is_deterministic && *due > supervisor.Now()) {
        RunOn(supervisor, *due - supervisor.Now(), kMostTurnsOfAWait, [&] {
          AdvanceAll();
          return false;
        });
      }
      if (supervisor.is_halted()) return;
      if (const std::optional<size_t> host = restarter_.ReleaseNextRestart())
        Watch(*host, run_.request.grace);
    }
  }

  RunInProgress& run_;
  Restarter& restarter_;
  const bool must_be_back_;
  std::deque<Comeback> comebacks_;
};

}  // namespace

void AwaitComebacks(RunInProgress& run, Restarter& restarter) {
  // This takes in the ends of the outages.
  run.supervisor.ServeUntil(run.supervisor.Now(), [] { return true; });
  Comebacks(run, restarter).Await();
}

}  // namespace simverbs::harness
