#include "run/server_time.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

namespace simverbs::harness {
namespace {

void NoteAnyStall(RunInProgress& run) {
  const std::string& limit = run.supervisor.exceeded_limit();
  if (limit.empty() || !run.result.stall.empty()) return;
  run.result.stall = "after the program, a process computed without end: " + limit;
  run.DescribeHang(nullptr);
}

}  // namespace

void AwaitEndOfServers(RunInProgress& run, Duration grace) {
  run.WatchForStalls();
  run.supervisor.ServeUntil(run.supervisor.Now() + grace, [&] {
    return !run.AnyServerIsUp() && run.supervisor.fabric().Inspect(false).own_processes == 0;
  });
  NoteAnyStall(run);
}

void NoteLateEnd(RunInProgress& run, Child& server) {
  server.end.is_late = true;
  if (server.end.wait_status != 0) run.hosts_without_leaks.push_back(server.end.host);
}

void WhileServersMayEnd(RunInProgress& run, const std::function<void()>& pass_time) {
  std::vector<Child*> running;
  std::ranges::copy_if(run.servers, std::back_inserter(running),
                       [&](const Child* server) { return run.IsUp(*server); });
  const std::vector<Crash> earlier = run.Crashes();
  run.WatchForStalls();
  pass_time();
  NoteAnyStall(run);
  for (Child* server : running) {
    if (!run.IsUp(*server)) NoteLateEnd(run, *server);
  }
  // The SIGALRM of a watchdog, say, is another way for a server to end when it is idle.
  run.ExcuseCrashesSince(earlier, &Crash::may_be_meant);
}

bool RunServersOn(RunInProgress& run, Duration time, uint64_t most_turns) {
  bool is_done = false;
  WhileServersMayEnd(run, [&] {
    is_done = RunOn(run.supervisor, time, most_turns, [&] { return !run.AnyServerIsUp(); });
  });
  return is_done;
}

}  // namespace simverbs::harness
