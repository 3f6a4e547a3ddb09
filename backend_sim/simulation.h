// What is inside a World: the core, its hosts' tasks, and the loop that takes turns between them.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backend_sim/core/core.h"
#include "backend_sim/faults/rule_injector.h"
#include "backend_sim/observe/misuse_log.h"
#include "backend_sim/observe/trace.h"
#include "backend_sim/sim_backend.h"
#include "simverbs/sim/world.h"

namespace simverbs::sim {

class Simulation final : public EventSink {
 public:
  explicit Simulation(uint64_t seed);

  SimBackend& AddHost(HostConfig config);
  void Spawn(SimBackend& host, Task& task);
  void MakeReady(SimBackend& host);

  RunResult Run(Time until, uint64_t steps);
  // Runs everything until `host` has news or `deadline` comes.
  void Wait(SimBackend& host, Time deadline);

  RuleInjector& injector();
  void Attach(std::unique_ptr<Observer> observer);

  void OnNotification(Cq& cq) override;
  void OnAsyncEvent(Host& host, Object* object, AsyncEvent event) override;
  void OnCmEvent(CmId& id, const CmEvent& event) override;
  void OnActivity(Host& host) override;

  Core core;
  MisuseLog misuse_log;
  TraceHasher hasher;
  std::optional<RuleInjector> rules;
  uint64_t steps_left = UINT64_MAX;
  RunResult last_result = RunResult::kDone;

 private:
  static void OnAlarm(Core& core, SimBackend& host);
  // Each step runs an event that is due by `until`, or polls a host. kDeadlock if neither is left.
  RunResult TakeSteps(Time until, uint64_t& steps);
  void PollReadyHost();
  void PollTasks(SimBackend& host);
  void SetAlarm(SimBackend& host, Time when);
  bool AllDone();

  std::vector<std::unique_ptr<SimBackend>> hosts_;
  std::vector<SimBackend*> ready_;
  std::vector<std::unique_ptr<Observer>> observers_;
  Random poll_order_;
  size_t first_busy_ = 0;  // Hosts before this one have no live task.
  int hopeless_waits_ = 0;
};

}  // namespace simverbs::sim
