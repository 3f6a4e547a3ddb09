// What is inside a World: the core, its hosts' tasks, and the loop that takes turns between them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "owners.h"
#include "sim_backend.h"
#include "sim_queues.h"
#include "simverbs/core/core.h"
#include "simverbs/core/random.h"
#include "simverbs/faults/rule_injector.h"
#include "simverbs/observe/misuse_log.h"
#include "simverbs/observe/trace.h"
#include "simverbs/sim/world.h"

namespace simverbs::sim {

class Simulation final : public EventSink {
 public:
  explicit Simulation(uint64_t seed);

  SimBackend& AddHost(HostConfig config);
  void Spawn(SimBackend& host, Task& task);
  void Cancel(SimBackend& host, Task& task);
  void MakeReady(SimBackend& host);

  RunResult Run(Time until, uint64_t steps);
  // Runs everything until `host` has news or `deadline` comes.
  void Wait(SimBackend& host, Time deadline);

  // Called before `cq` is armed. It may let the rest of the world go on, until there is a
  // completion.
  void BeforeArm(SimBackend& host, const CqView& cq) {
    if (slow_arms_left_ != 0) Dawdle(host, cq);
  }
  std::vector<std::string> Waits() const;
  RuleInjector& injector();
  void Attach(std::unique_ptr<RecordObserver> observer);

  void OnCompletion(HostIndex host, CqHandle cq, QpHandle qp, bool notify) override;
  void OnRemoteWrite(HostIndex host, QpHandle qp) override;
  void OnAsyncEvent(HostIndex host, AsyncSubject subject, AsyncEvent event) override;
  void OnCmEvent(HostIndex host, CmIdHandle id, const CmEvent& event) override;
  void OnConnectRequest(HostIndex host, CmIdHandle listener, CmIdHandle id,
                        const CmEvent& event) override;
  void OnCrash(HostIndex host) override;

  Core core;
  Owners<CqHandle, SimCq> cqs;
  Owners<SrqHandle, SimSrq> srqs;
  Owners<QpHandle, SimQp> qps;
  Owners<CmIdHandle, EventSource<CmEvent>> cm_ids;

  MisuseLog misuse_log{core};
  TraceHasher hasher;
  std::optional<RuleInjector> rules;
  bool watch_buffers = true;
  uint64_t steps_left = UINT64_MAX;
  RunResult last_result = RunResult::kDone;
  std::string deadlock;  // Who waited for what, at the last one.

 private:
  static void OnAlarm(SimBackend& host);
  // Each step runs an event that is due by `until`, or polls a host. kDeadlock if neither is left.
  RunResult TakeSteps(Time until, uint64_t& steps);
  void Dawdle(SimBackend& host, const CqView& cq);
  void NoteDeadlock();
  void PollReadyHost();
  void PollTasks(SimBackend& host);
  void SetAlarm(SimBackend& host, Time when);
  void NoteActivity(SimBackend& host, QpHandle qp);
  bool AllDone();

  std::vector<std::unique_ptr<SimBackend>> hosts_;
  std::vector<SimBackend*> ready_;
  std::vector<std::unique_ptr<RecordObserver>> observers_;

  Random poll_order_;
  Random arm_random_;
  uint32_t slow_arms_left_;
  size_t first_busy_ = 0;  // Hosts before this one have no live task.
  int hopeless_waits_ = 0;
};

}  // namespace simverbs::sim
