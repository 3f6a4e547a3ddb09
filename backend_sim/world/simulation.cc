#include "simulation.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>
#include <variant>

#include "sim_connection.h"

namespace simverbs::sim {

namespace {

// Only the first arms of a run are slow, and only briefly, which keeps its times as they were.
constexpr uint32_t kSlowArms = 64;
constexpr Duration kLongestDawdle = std::chrono::microseconds(50);
constexpr int kMostStepsOfADawdle = 256;

}  // namespace

Simulation::Simulation(uint64_t seed)
    : core(seed, *this),
      poll_order_(seed, Stream::kPollOrder, 0),
      arm_random_(seed, Stream::kSlowArm, 0),
      slow_arms_left_(HasSlowArms(seed) ? kSlowArms : 0) {
  core.AddObserver(misuse_log);
}

SimBackend& Simulation::AddHost(HostConfig config) {
  SimBackend& host =
      *hosts_.emplace_back(std::make_unique<SimBackend>(*this, core.AddHost(std::move(config))));
  host.alarm.Bind<OnAlarm>(&host);
  return host;
}

RuleInjector& Simulation::injector() { return rules ? *rules : rules.emplace(core); }

void Simulation::Attach(std::unique_ptr<RecordObserver> observer) {
  core.AddObserver(*observers_.emplace_back(std::move(observer)));
}

void Simulation::Spawn(SimBackend& host, Task& task) {
  host.tasks.push_back(&task);
  first_busy_ = 0;
  MakeReady(host);
}

// A task may be cancelled by another on its host, so its place is only emptied here.
void Simulation::Cancel(SimBackend& host, Task& task) {
  std::ranges::replace(host.tasks, &task, nullptr);
  if (!host.being_polled) std::erase(host.tasks, nullptr);
}

void Simulation::MakeReady(SimBackend& host) {
  host.has_news = true;
  if (host.ready || host.tasks.empty()) return;
  host.ready = true;
  ready_.push_back(&host);
}

// Like a QP's timer, the alarm is left alone while the deadline only moves away.
void Simulation::SetAlarm(SimBackend& host, Time when) {
  host.deadline = when;
  if (when != kNever && (!host.alarm.pending() || when < host.alarm.when))
    core.Schedule(host.alarm, std::max(when, core.now()));
}

void Simulation::OnAlarm(SimBackend& host) {
  if (host.deadline <= host.core.now()) {
    host.simulation.MakeReady(host);
  } else {
    host.simulation.SetAlarm(host, host.deadline);
  }
}

void Simulation::PollTasks(SimBackend& host) {
  if (host.host.crashed) return;
  if (host.host.paused_until > core.now()) return SetAlarm(host, host.host.paused_until);
  Progress all;
  bool any_ended = false;
  host.being_polled = true;
  host.had_activity = false;
  // By index, because a task may spawn another.
  for (size_t i = 0; i < host.tasks.size(); ++i) {
    const Progress progress =
        host.tasks[i] != nullptr ? host.tasks[i]->Poll(core.now()) : Progress{.done = true};
    if (progress.done || host.tasks[i] == nullptr) {
      host.tasks[i] = nullptr;
      any_ended = true;
      continue;
    }
    all.progressed |= progress.progressed;
    all.spinning |= progress.spinning;
    all.deadline = std::min(all.deadline, progress.deadline);
  }
  host.being_polled = false;
  if (any_ended || host.tasks.size() > 1) std::erase(host.tasks, nullptr);
  host.spinning = all.spinning;
  SetAlarm(host, all.deadline);
  // A post can complete at once, before its task has said that it spins.
  if (all.progressed || (all.spinning && host.had_activity)) MakeReady(host);
}

inline void Simulation::PollReadyHost() {
  if (ready_.size() > 1) std::swap(ready_[poll_order_.Below(ready_.size())], ready_.back());
  SimBackend& host = *ready_.back();
  ready_.pop_back();
  host.ready = false;
  PollTasks(host);
}

void Simulation::Dawdle(SimBackend& host, const CqView& cq) {
  const uint32_t left = slow_arms_left_ - 1;
  slow_arms_left_ = 0;  // The other hosts do not dawdle meanwhile.
  const Time until = core.now() + kLongestDawdle;
  const int steps = arm_random_.Below(2) == 0 ? kMostStepsOfADawdle : 0;
  for (int step = 0; step < steps && cq.count == 0; ++step) {
    const auto other = std::ranges::find_if(
        ready_, [&](const SimBackend* each) { return each != &host && !each->being_polled; });
    if (core.RunNextEvent(other == ready_.end() ? until : core.now())) continue;
    if (other == ready_.end()) break;
    SimBackend& next = **other;
    ready_.erase(other);
    next.ready = false;
    PollTasks(next);
  }
  slow_arms_left_ = left;
}

std::vector<std::string> Simulation::Waits() const {
  std::vector<std::string> lines;
  for (const sim::Wait& wait : core.WaitsOf({}))
    lines.push_back(core.host(wait.host).config.name + ": " + wait.text);
  return lines;
}

void Simulation::NoteDeadlock() {
  last_result = RunResult::kDeadlock;
  deadlock.clear();
  for (const std::string& line : Waits()) deadlock += "; " + line;
}

inline bool Simulation::AllDone() {
  for (; first_busy_ < hosts_.size(); ++first_busy_) {
    const SimBackend& host = *hosts_[first_busy_];
    if (!host.tasks.empty() && !host.host.crashed) return false;
  }
  return true;
}

// What is due at this very instant has happened before any host looks. Only a poll can end the run,
// because a crash makes its host ready.
RunResult Simulation::TakeSteps(Time until, uint64_t& steps) {
  for (; steps != 0; --steps) {
    if (core.RunNextEvent(ready_.empty() ? until : core.now())) continue;
    if (ready_.empty()) return RunResult::kDeadlock;
    PollReadyHost();
    if (AllDone()) return RunResult::kDone;
  }
  return RunResult::kRunning;
}

RunResult Simulation::Run(Time until, uint64_t steps) {
  if (AllDone()) {
    if (until != kNever) core.RunUntil(until);
    return last_result = RunResult::kDone;
  }
  const uint64_t allowed = std::min(steps, steps_left);
  uint64_t unused = allowed;
  last_result = TakeSteps(until, unused);
  steps_left -= allowed - unused;
  if (last_result == RunResult::kRunning && steps_left == 0) last_result = RunResult::kHang;
  if (last_result == RunResult::kDeadlock && core.NextEventTime() != kNever) {
    core.RunUntil(until);
    last_result = RunResult::kRunning;
  }
  if (last_result == RunResult::kDeadlock) NoteDeadlock();
  return last_result;
}

void Simulation::Wait(SimBackend& host, Time deadline) {
  constexpr int kHopelessWaitsAllowed = 1000;
  // A wait that does not block still takes time, or a loop that spins on one would never end.
  if (deadline <= core.now()) deadline = core.now() + std::chrono::microseconds(1);
  while (!host.has_news || core.now() < host.host.paused_until) {
    const Time until =
        host.has_news ? host.host.paused_until : std::max(deadline, host.host.paused_until);
    if (core.RunNextEvent(ready_.empty() ? until : core.now())) continue;
    if (ready_.empty()) {
      if (until != kNever) core.RunUntil(until);
      break;
    }
    PollReadyHost();
  }
  const bool hopeless = !host.has_news && deadline == kNever;
  host.has_news = false;
  if (hopeless) NoteDeadlock();
  hopeless_waits_ = hopeless ? hopeless_waits_ + 1 : 0;
  if (hopeless_waits_ > kHopelessWaitsAllowed) {
    std::fprintf(
        stderr,
        "simverbs: deadlock: %s keeps waiting with no deadline, and nothing is left to happen\n",
        host.host.config.name.c_str());
    std::abort();
  }
}

inline void Simulation::NoteActivity(SimBackend& host, QpHandle qp) {
  SimQp* owner = qps.Of(qp);
  const bool woken = owner != nullptr && owner->NoteActivity();
  host.had_activity = true;
  if (woken || host.spinning) MakeReady(host);
}

void Simulation::OnCompletion(HostIndex host, CqHandle cq, QpHandle qp, bool notify) {
  if (notify) {
    if (SimCq* owner = cqs.Of(cq)) owner->DeliverNotification();
    MakeReady(*hosts_[host]);
  }
  NoteActivity(*hosts_[host], qp);
}

void Simulation::OnRemoteWrite(HostIndex host, QpHandle qp) { NoteActivity(*hosts_[host], qp); }

void Simulation::OnAsyncEvent(HostIndex host, AsyncSubject subject, AsyncEvent event) {
  EventSource<AsyncEvent>* source = &hosts_[host]->device;
  if (const auto* qp = std::get_if<QpHandle>(&subject)) source = qps.Of(*qp);
  if (const auto* cq = std::get_if<CqHandle>(&subject)) source = cqs.Of(*cq);
  if (const auto* srq = std::get_if<SrqHandle>(&subject)) source = srqs.Of(*srq);
  if (source != nullptr) source->Deliver(event);
  MakeReady(*hosts_[host]);
}

void Simulation::OnCmEvent(HostIndex host, CmIdHandle id, const CmEvent& event) {
  cm_ids.Of(id)->Deliver(event);
  MakeReady(*hosts_[host]);
}

void Simulation::OnConnectRequest(HostIndex host, CmIdHandle listener, CmIdHandle id,
                                  const CmEvent& event) {
  static_cast<SimListener*>(cm_ids.Of(listener))->AddRequest(id, event.peer);
  MakeReady(*hosts_[host]);
}

void Simulation::OnCrash(HostIndex host) { MakeReady(*hosts_[host]); }

}  // namespace simverbs::sim
