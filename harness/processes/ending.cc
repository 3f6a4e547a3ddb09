#include "processes/ending.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <utility>

#include "simverbs/text/format.h"

namespace simverbs::harness {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestWait = 60s;
constexpr Duration kPauseBetweenActivityChecks = 50ms;

std::vector<Process> ProcessesThat(const Supervisor& supervisor, const ProcessFilter& filter) {
  std::vector<Process> processes = supervisor.Processes();
  std::erase_if(processes, std::not_fn(filter));
  return processes;
}

// It changes whenever one of them uses a processor, reads, writes, starts or ends.
std::string ActivityOf(const std::vector<Process>& processes) {
  std::string activity;
  for (const Process& process : processes) {
    std::string transfers;
    std::getline(std::ifstream(Format("/proc/%d/io", process.pid)), transfers, '\0');
    activity += Format("%d %" PRIu64 " ", process.pid, process.processor_ticks) + transfers;
  }
  return activity;
}

std::string InputOf(pid_t pid) {
  std::error_code ignored;
  return std::filesystem::read_symlink(Format("/proc/%d/fd/0", pid), ignored);
}

bool ReadsFromAPipeOfTheRun(const Process& process) {
  const std::string input = InputOf(process.pid);
  return input.starts_with("pipe:") && input != InputOf(getpid());
}

void AwaitEnd(Supervisor& supervisor, const ProcessFilter& is_doomed, Duration time) {
  RunOn(supervisor, time, kMostTurnsOfAWait,
        [&] { return ProcessesThat(supervisor, is_doomed).empty(); });
}

// Returns their names.
std::vector<std::string> KillAll(Supervisor& supervisor, const ProcessFilter& is_doomed) {
  constexpr int kMostRounds = 5;
  std::vector<std::string> names;
  // It goes round again for those that were forked meanwhile.
  for (int round = 0; round < kMostRounds; ++round) {
    const std::vector<Process> doomed = ProcessesThat(supervisor, is_doomed);
    if (doomed.empty()) break;
    for (const Process& process : doomed) {
      names.push_back(supervisor.NameOf(process));
      supervisor.Kill(process, SIGKILL);
    }
    supervisor.Resume({.stall = 1s});
    AwaitEnd(supervisor, is_doomed, 1s);
  }
  return names;
}

// Returns the names of those that had to be killed.
std::vector<std::string> Terminate(Supervisor& supervisor, const ProcessFilter& is_doomed,
                                   Duration patience) {
  const std::vector<Process> doomed = ProcessesThat(supervisor, is_doomed);
  if (doomed.empty()) return {};
  for (const Process& process : doomed) supervisor.Kill(process, SIGTERM);
  // Whoever sent us a signal is waiting in real time.
  supervisor.Resume({.stall = patience, .total = supervisor.request_to_end() != 0 ? 5s : kNever});
  AwaitEnd(supervisor, is_doomed, patience);
  return KillAll(supervisor, is_doomed);
}

}  // namespace

bool RunOn(Supervisor& supervisor, Duration time, uint64_t most_turns,
           const std::function<bool()>& done) {
  const Time start = supervisor.Now();
  const Time end = After(start, time);
  const server::DeterministicRun* run = supervisor.deterministic();
  if (run == nullptr) {
    supervisor.ServeUntil(end, done, kPauseBetweenActivityChecks);
    return !supervisor.is_halted();
  }
  // The turns are counted after steps that grow, so that a quiet minute takes only a few.
  const uint64_t turns_before = run->turns();
  while (!done() && supervisor.Now() < end) {
    if (supervisor.is_halted() || run->turns() - turns_before >= most_turns) return false;
    const Duration step = std::max<Duration>(1ms, (supervisor.Now() - start) / 2);
    supervisor.ServeUntil(std::min(end, supervisor.Now() + step), done);
  }
  return true;
}

void LetFinish(Supervisor& supervisor, const ProcessFilter& is_awaited, Duration patience) {
  std::string activity;
  Time last_active = supervisor.Now();
  const auto have_finished = [&] {
    const std::vector<Process> awaited = ProcessesThat(supervisor, is_awaited);
    if (awaited.empty()) return true;
    if (supervisor.deterministic() != nullptr) return supervisor.IsDeadlocked();
    const std::string before = std::exchange(activity, ActivityOf(awaited));
    if (activity != before || supervisor.IsBusy(awaited)) last_active = supervisor.Now();
    return supervisor.Now() - last_active >= patience;
  };
  RunOn(supervisor, kLongestWait, kMostTurnsOfAWait, have_finished);
}

std::vector<std::string> EndProcesses(Supervisor& supervisor, const ProcessFilter& is_doomed,
                                      Duration patience) {
  const auto is_doomed_writer = [&](const Process& process) {
    return is_doomed(process) && !ReadsFromAPipeOfTheRun(process);
  };
  std::vector<std::string> killed = Terminate(supervisor, is_doomed_writer, patience);
  if (ProcessesThat(supervisor, is_doomed).empty()) return killed;

  // A reader that goes on talking to the others, as a server behind a pipe does, is not finishing.
  supervisor.Resume({.stall = kLongestWait});
  const auto has_work_left = [&] {
    return supervisor.IsBusy(ProcessesThat(supervisor, is_doomed));
  };
  const Time end = supervisor.Now() + kLongestWait;
  do {
    const auto have_ended = [&] { return ProcessesThat(supervisor, is_doomed).empty(); };
    if (!RunOn(supervisor, std::min<Duration>(patience, 1s), kMostTurnsOfAWait, have_ended)) break;
  } while (has_work_left() && supervisor.Now() < end);
  for (std::string& name : Terminate(supervisor, is_doomed, patience))
    killed.push_back(std::move(name));
  return killed;
}

}  // namespace simverbs::harness
