#include "search/trial.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "search/last_words.h"
#include "simulation.h"
#include "simverbs/faults/causes.h"
#include "simverbs/observe/auditor.h"
#include "simverbs/text/display.h"

namespace simverbs::sim {
namespace {

struct Finding {
  ViolationKind kind;
  std::string gist;      // What all violations of one cause have in common.
  std::string detail{};  // The rest of the message.
};

std::optional<Finding> FindMisuse(const World& world, const std::vector<Rule>& fired) {
  const bool lied_to =
      std::ranges::any_of(fired, [](const Rule& rule) { return TraitsOf(rule.effect).tampers; });
  for (const Misuse& misuse : world.misuses()) {
    const ViolationKind kind = KindOf(misuse.kind);
    if (misuse.kind == MisuseKind::kRemoteKey && lied_to) continue;
    if (kind == ViolationKind::kMemory || kind == ViolationKind::kLeak)
      return Finding{kind, misuse.host + ": " + misuse.text};
  }
  return std::nullopt;
}

std::optional<Finding> FindOverrun(const Core& core) {
  for (DeviceIndex index = 0; index < core.device_count(); ++index) {
    const DeviceView& host = core.device(index);
    if (host.port.counters.cq_overruns != 0)
      return Finding{ViolationKind::kOverrun,
                     host.config.name + ": a CQ overran, with more completions than entries"};
  }
  return std::nullopt;
}

std::optional<Finding> FindExcess(const Core& core, const Budget& budget,
                                  const std::vector<Rule>& fired) {
  struct Limit {
    const char* name;
    const std::optional<uint64_t>& most;
    uint64_t Counters::*counter;
  };
  const Limit limits[] = {{"packets", budget.packets, &Counters::packets_sent},
                          {"retransmissions", budget.retransmissions, &Counters::retransmissions},
                          {"timeouts", budget.timeouts, &Counters::timeouts},
                          {"sequence NAKs", budget.sequence_naks, &Counters::sequence_naks_sent},
                          {"RNR NAKs", budget.rnr_naks, &Counters::rnr_naks_sent},
                          {"discards", budget.discards, &Counters::discards}};
  for (const Limit& limit : limits) {
    uint64_t sum = 0;
    for (DeviceIndex host = 0; host < core.device_count(); ++host)
      sum += core.device(host).port.counters.*limit.counter;
    if (sum <= limit.most.value_or(UINT64_MAX)) continue;
    return Finding{ViolationKind::kOverBudget, "too many " + std::string(limit.name),
                   ": " + std::to_string(sum) + ", for a budget of " + std::to_string(*limit.most)};
  }

  if (!budget.time || std::ranges::any_of(fired, LosesPackets)) return std::nullopt;
  Time allowed = *budget.time;
  for (const Rule& rule : fired) allowed = After(allowed, rule.duration);
  if (core.now() <= allowed) return std::nullopt;
  return Finding{ViolationKind::kOverBudget, "too slow",
                 ": " + TimeText(core.now()) + ", for a budget of " + TimeText(*budget.time)};
}

std::optional<Finding> FindStall(const Simulation& simulation) {
  const Stall& stall = simulation.stall;
  if (simulation.last_result == RunResult::kHang)
    return Finding{ViolationKind::kHang, "the run does not end, for " + stall.who, stall.waits};
  if (simulation.last_result == RunResult::kDeadlock)
    return Finding{ViolationKind::kDeadlock,
                   "nothing is left to happen, and no deadline ends the wait of " + stall.who,
                   stall.waits};
  return std::nullopt;
}

std::optional<Finding> FindViolation(World& world, const Auditor& auditor,
                                     const ScenarioResult& result,
                                     const search::Judgement& judgement, Duration patience) {
  const Simulation& simulation = world.simulation();
  // What follows an overrun is only its symptom.
  if (std::optional<Finding> overrun = FindOverrun(simulation.core)) return overrun;
  if (const std::vector<std::string> cycles = world.PfcDeadlocks(); !cycles.empty())
    return Finding{ViolationKind::kDeadlock, cycles.front()};
  if (std::optional<Finding> stall = FindStall(simulation)) return stall;
  if (!auditor.completion_breach().empty())
    return Finding{ViolationKind::kCompletion, auditor.completion_breach()};
  if (!auditor.memory_breach().empty())
    return Finding{ViolationKind::kMemory, auditor.memory_breach()};
  if (!result.wrong.empty()) return Finding{ViolationKind::kWrongResult, result.wrong};
  if (std::optional<Finding> misuse = FindMisuse(world, judgement.fired)) return misuse;
  if (!AllRecoverable(judgement.fired, patience)) return std::nullopt;
  if (!result.ok)
    return Finding{ViolationKind::kNeedlessFailure,
                   "ended as " + judgement.outcome + " though every fault was recoverable"};
  return FindExcess(simulation.core, result.budget, judgement.fired);
}

// What the scenario threw; nothing if it returned, or got stuck.
std::optional<std::string> Attempt(const Scenario& scenario, World& world, uint64_t variant,
                                   ScenarioResult& result) {
  try {
    result = scenario(world, variant);
  } catch (const Stuck& stuck) {
    world.simulation().last_result = stuck.result;
    world.simulation().stall = stuck.stall;
    result.outcome = "stuck";
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "something that is no std::exception";
  }
  return std::nullopt;
}

}  // namespace

search::Judgement RunTrial(const Scenario& scenario, const search::Trial& trial, uint64_t max_steps,
                           Duration patience, Survey* survey) {
  Violation violation{ViolationKind::kCrash,
                      "a fatal signal ends the search, in this scenario",
                      trial.seed,
                      trial.variant,
                      trial.rules,
                      trial.nic};
  const LastWords last_words(ToString(violation));
  Auditor auditor;
  World world(trial.seed);
  Simulation& simulation = world.simulation();
  simulation.core.AddObserver(auditor);
  simulation.steps_left = max_steps;
  simulation.search_patience = patience;
  simulation.default_nic = trial.nic;
  RuleInjector& injector = simulation.injector();
  for (const Rule& rule : trial.rules) injector.Add(rule);

  ScenarioResult result;
  const std::optional<std::string> thrown = Attempt(scenario, world, trial.variant, result);
  world.ReportLeaks();
  if (survey != nullptr)
    *survey = {TakeCensus(simulation.core, injector),
               max_steps - std::min(max_steps, simulation.steps_left)};
  if (thrown) result.outcome = "threw";
  if (result.outcome.empty()) result.outcome = result.ok ? "ok" : "failed";
  search::Judgement judgement{.outcome = result.outcome, .fired = injector.Fired()};
  const std::optional<Finding> found =
      thrown ? Finding{ViolationKind::kCrash, "the scenario threw: " + *thrown}
             : FindViolation(world, auditor, result, judgement, patience);
  if (!found) return judgement;
  violation.kind = found->kind;
  violation.message = found->gist + found->detail;
  judgement.violation = std::move(violation);
  judgement.cause = CauseOf(found->kind, found->gist);
  return judgement;
}

}  // namespace simverbs::sim
