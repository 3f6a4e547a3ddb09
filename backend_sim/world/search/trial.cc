#include "search/trial.h"

#include <algorithm>
#include <bit>

#include "simulation.h"
#include "simverbs/observe/auditor.h"

namespace simverbs::sim {
namespace {

constexpr Duration kBriefFault = std::chrono::milliseconds(2);
// A lost CM message costs 4.3 s; a lost packet costs whatever ACK timeout the code has set.
constexpr Duration kPatienceForCmLoss = std::chrono::seconds(9);
constexpr Duration kPatienceForPacketLoss = std::chrono::milliseconds(100);

bool AllRecoverable(const std::vector<Rule>& fired, Duration patience) {
  int cm_losses = 0;
  for (const Rule& rule : fired) {
    const bool once = rule.which.first == rule.which.last;
    const bool brief = rule.duration > Duration::zero() && rule.duration <= kBriefFault;
    const EffectTraits& traits = TraitsOf(rule.effect);
    if (!once || !traits.recoverable || (traits.argument != Argument::kNone && !brief))
      return false;
    if (rule.effect == Effect::kLinkDown ||
        (rule.effect == Effect::kDrop && rule.trigger == Trigger::kCm))
      ++cm_losses;
  }
  return fired.empty() || (cm_losses <= 1 && patience >= (cm_losses == 0 ? kPatienceForPacketLoss
                                                                         : kPatienceForCmLoss));
}

using Finding = std::optional<std::pair<ViolationKind, std::string>>;

Finding FindMisuse(const World& world, const std::vector<Rule>& fired) {
  const bool lied_to = std::any_of(fired.begin(), fired.end(),
                                   [](const Rule& rule) { return TraitsOf(rule.effect).tampers; });
  for (const Misuse& misuse : world.misuses()) {
    const MisuseKind kind = misuse.kind;
    if (kind == MisuseKind::kLocalKey || kind == MisuseKind::kBufferReuse ||
        (kind == MisuseKind::kRemoteKey && !lied_to))
      return {{ViolationKind::kMemory, misuse.host + ": " + misuse.text}};
    if (kind == MisuseKind::kLeak || kind == MisuseKind::kInUse)
      return {{ViolationKind::kLeak, misuse.host + ": " + misuse.text}};
  }
  return std::nullopt;
}

Finding FindViolation(World& world, const Auditor& auditor, const ScenarioResult& result,
                      const Judgement& judgement, Duration patience) {
  const RunResult ended = world.simulation().last_result;
  if (ended == RunResult::kHang) return {{ViolationKind::kHang, "the run does not end"}};
  if (ended == RunResult::kDeadlock)
    return {{ViolationKind::kDeadlock,
             "a task waits with no deadline for something that will not come" +
                 world.simulation().deadlock}};
  if (!auditor.completion_breach().empty())
    return {{ViolationKind::kCompletion, auditor.completion_breach()}};
  if (!auditor.memory_breach().empty()) return {{ViolationKind::kMemory, auditor.memory_breach()}};
  if (!result.wrong.empty()) return {{ViolationKind::kWrongResult, result.wrong}};
  if (Finding misuse = FindMisuse(world, judgement.fired)) return misuse;
  if (!result.ok && AllRecoverable(judgement.fired, patience))
    return {{ViolationKind::kNeedlessFailure,
             "ended as " + judgement.outcome + " though every fault was recoverable"}};
  return std::nullopt;
}

void TakeCensus(Simulation& simulation, Census& census) {
  for (HostIndex host = 0; host < simulation.core.host_count(); ++host) {
    const std::string& name = simulation.core.host(host).config.name;
    census.hosts.push_back(name);
    const auto add = [&](Trigger trigger, Call call) {
      if (const uint64_t count = simulation.injector().CountOf(host, trigger, call))
        census.sites.push_back({{.trigger = trigger, .host = name, .call = call}, count});
    };
    for (const TriggerTraits& row : kTriggers) {
      if (row.subject == Subject::kRequest || row.subject == Subject::kPacket) add(row.trigger, {});
    }
    for (const CallTraits& row : kCalls) add(Trigger::kCall, row.call);
  }
  census.end = simulation.core.now();
}

}  // namespace

Judgement RunTrial(const Scenario& scenario, const Trial& trial, Duration patience,
                   Census* census) {
  Auditor auditor;
  World world(trial.seed);
  Simulation& simulation = world.simulation();
  simulation.core.AddObserver(auditor);
  simulation.steps_left = trial.max_steps;
  RuleInjector& injector = simulation.injector();
  for (const Rule& rule : trial.rules) injector.Add(rule);

  const ScenarioResult result = scenario(world, trial.variant);
  world.ReportLeaks();
  if (census != nullptr) {
    TakeCensus(simulation, *census);
    census->steps = trial.max_steps - simulation.steps_left;
  }
  Judgement judgement{.outcome = !result.outcome.empty() ? result.outcome
                                 : result.ok             ? "ok"
                                                         : "failed",
                      .fired = injector.Fired()};
  if (Finding found = FindViolation(world, auditor, result, judgement, patience))
    judgement.violation = {found->first, found->second, trial.seed, trial.variant, trial.rules};
  return judgement;
}

Violation Shrink(const Scenario& scenario, const Trial& trial, Duration patience,
                 Violation violation) {
  // There are at most four rules, so every subset can be tried, smallest first.
  const auto count = static_cast<int>(trial.rules.size());
  for (int size = 0; size < count; ++size) {
    for (uint32_t subset = 0; subset < 1U << count; ++subset) {
      if (std::popcount(subset) != size) continue;
      Trial smaller = trial;
      smaller.rules.clear();
      for (int i = 0; i < count; ++i) {
        if ((subset >> i & 1) != 0) smaller.rules.push_back(trial.rules[static_cast<size_t>(i)]);
      }
      const Judgement judgement = RunTrial(scenario, smaller, patience);
      if (judgement.violation && judgement.violation->kind == violation.kind)
        return *judgement.violation;
    }
  }
  return violation;
}

}  // namespace simverbs::sim
