#include "backend_sim/simulation.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "backend_sim/sim_connection.h"

namespace simverbs::sim {
namespace {

SimBackend& BackendOf(const Host& host) { return *static_cast<SimBackend*>(host.owner); }

}  // namespace

Simulation::Simulation(uint64_t seed)
    : core(seed, *this), poll_order_(seed, Stream::kPollOrder, 0) {
  core.AddObserver(misuse_log);
  core.watch_buffers = true;
}

SimBackend& Simulation::AddHost(HostConfig config) {
  SimBackend& host =
      *hosts_.emplace_back(std::make_unique<SimBackend>(*this, core.AddHost(std::move(config))));
  host.alarm.Bind<OnAlarm>(&host);
  return host;
}

RuleInjector& Simulation::injector() { return rules ? *rules : rules.emplace(core); }

void Simulation::Attach(std::unique_ptr<Observer> observer) {
  core.AddObserver(*observers_.emplace_back(std::move(observer)));
}

void Simulation::Spawn(SimBackend& host, Task& task) {
  host.tasks.push_back(&task);
  first_busy_ = 0;
  MakeReady(host);
}

void Simulation::MakeReady(SimBackend& host) {
  host.has_news = true;
  if (!host.ready && !host.tasks.empty()) {
    host.ready = true;
    ready_.push_back(&host);
  }
}

// Like a QP's timer, the alarm is left alone while the deadline only moves away.
void Simulation::SetAlarm(SimBackend& host, Time when) {
  host.deadline = when;
  if (when != kNever && (!host.alarm.pending() || when < host.alarm.when))
    core.Schedule(host.alarm, std::max(when, core.now));
}

void Simulation::OnAlarm(Core& core, SimBackend& host) {
  host.deadline <= core.now ? host.simulation.MakeReady(host)
                            : host.simulation.SetAlarm(host, host.deadline);
}

void Simulation::PollTasks(SimBackend& host) {
  if (host.host.crashed) return;
  if (host.host.paused_until > core.now) return SetAlarm(host, host.host.paused_until);
  Progress all;
  for (size_t i = 0; i < host.tasks.size();) {
    const Progress progress = host.tasks[i]->Poll(core.now);
    if (progress.done) {
      host.tasks.erase(host.tasks.begin() + static_cast<ptrdiff_t>(i));
      continue;
    }
    all.progressed |= progress.progressed;
    all.spinning |= progress.spinning;
    all.deadline = std::min(all.deadline, progress.deadline);
    ++i;
  }
  host.host.spinning = all.spinning;
  SetAlarm(host, all.deadline);
  if (all.progressed) MakeReady(host);
}

inline void Simulation::PollReadyHost() {
  if (ready_.size() > 1) std::swap(ready_[poll_order_.Below(ready_.size())], ready_.back());
  SimBackend& host = *ready_.back();
  ready_.pop_back();
  host.ready = false;
  PollTasks(host);
}

inline bool Simulation::AllDone() {
  for (; first_busy_ < hosts_.size(); ++first_busy_) {
    if (const SimBackend& host = *hosts_[first_busy_]; !host.tasks.empty() && !host.host.crashed)
      return false;
  }
  return true;
}

// What is due at this very instant has happened before any host looks. Only a poll can end the
// run, because a crash makes its host ready.
RunResult Simulation::TakeSteps(Time until, uint64_t& steps) {
  if (AllDone()) return RunResult::kDone;
  for (uint64_t left = steps; left != 0; --left) {
    if (core.RunNextEvent(ready_.empty() ? until : core.now)) continue;
    const bool idle = ready_.empty();
    if (!idle) PollReadyHost();
    if (!idle && !AllDone()) continue;
    steps = left;
    return idle ? RunResult::kDeadlock : RunResult::kDone;
  }
  steps = 0;
  return RunResult::kRunning;
}

RunResult Simulation::Run(Time until, uint64_t steps) {
  const uint64_t allowed = std::min(steps, steps_left);
  uint64_t unused = allowed;
  last_result = TakeSteps(until, unused);
  steps_left -= allowed - unused;
  if (last_result == RunResult::kRunning && steps_left == 0) last_result = RunResult::kHang;
  if (last_result == RunResult::kDeadlock && core.NextEventTime() != kNever) {
    core.RunUntil(until);
    last_result = RunResult::kRunning;
  }
  return last_result;
}

void Simulation::Wait(SimBackend& host, Time deadline) {
  constexpr int kHopelessWaitsAllowed = 1000;
  // A wait that does not block still takes time, or a loop that spins on one would never end.
  if (deadline <= core.now) deadline = core.now + std::chrono::microseconds(1);
  bool stalled = false;
  while (!stalled && (!host.has_news || core.now < host.host.paused_until)) {
    const Time until = host.has_news ? host.host.paused_until
                                     : std::max({deadline, core.now, host.host.paused_until});
    if (core.RunNextEvent(ready_.empty() ? until : core.now)) continue;
    stalled = ready_.empty();
    if (!stalled) PollReadyHost();
    if (stalled && until != kNever) core.RunUntil(until);
  }
  const bool hopeless = stalled && !host.has_news && deadline == kNever;
  host.has_news = false;
  if (hopeless) last_result = RunResult::kDeadlock;
  hopeless_waits_ = hopeless ? hopeless_waits_ + 1 : 0;
  if (hopeless_waits_ > kHopelessWaitsAllowed) {
    std::fprintf(
        stderr,
        "simverbs: deadlock: %s keeps waiting with no deadline, and nothing is left to happen\n",
        host.host.config.name.c_str());
    std::abort();
  }
}

void Simulation::OnNotification(Cq& cq) {
  if (cq.owner != nullptr)
    static_cast<CompletionQueue*>(static_cast<EventSource<AsyncEvent>*>(cq.owner))
        ->DeliverNotification();
  MakeReady(BackendOf(*cq.host));
}

void Simulation::OnAsyncEvent(Host& host, Object* object, AsyncEvent event) {
  auto* source = object != nullptr ? static_cast<EventSource<AsyncEvent>*>(object->owner)
                                   : &BackendOf(host).device;
  if (source != nullptr) source->Deliver(event);
  MakeReady(BackendOf(host));
}

void Simulation::OnCmEvent(CmId& id, const CmEvent& event) {
  DeliverCmEvent(BackendOf(*id.host), id, event);
  MakeReady(BackendOf(*id.host));
}

void Simulation::OnActivity(Host& host) { MakeReady(BackendOf(host)); }

}  // namespace simverbs::sim
