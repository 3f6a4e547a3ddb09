// What makes a search usable on a scenario of one's own: filters, budgets, and code that throws,
// aborts or never returns.
#include "backend_sim/flawed_peers.h"
#include "backend_sim/pair_fixture.h"
#include "simverbs/sim/script.h"

namespace simverbs::sim {
namespace {

using ::testing::AllOf;
using ::testing::Key;

// Runs `body` on two connected endpoints.
Scenario Between(const std::function<ScenarioResult(Endpoint& a, Endpoint& b)>& body) {
  return [body](World& world, uint64_t /*variant*/) {
    Endpoint a(world.AddHost("a"), {.cq_entries = 4});
    Endpoint b(world.AddHost("b"));
    testing::Connect(a, b);
    return body(a, b);
  };
}

Violation OnlyViolationOf(const Scenario& scenario, SearchOptions options = {}) {
  options.spare_steps = 20'000;
  options.max_steps = 200'000;
  const std::optional<Violation> violation = Replay(scenario, "", options);
  if (!violation) throw std::runtime_error("the scenario has no violation");
  return *violation;
}

TEST(Steering, KeepsToTheFaultsHostsAndCallsThatAreNamed) {
  const Scenario scenario = FlawedScenario(Bug::kNone);
  EXPECT_THAT(ExploreAll(scenario, {.only = {"Flush, drop"}}).by_fault,
              ElementsAre(Key("drop"), Key("flush")));
  EXPECT_THAT(ExploreRandom(scenario, 50, {.only = {"flush"}}).by_fault, ElementsAre(Key("flush")));
  EXPECT_EQ(ExploreAll(scenario, {.only = {"fail", "ibv_alloc_pd"}}).by_fault.at("fail"), 2);
  EXPECT_EQ(
      ExploreAll(scenario, {.only = {"fail", "alloc_pd"}, .skip = {"server"}}).by_fault.at("fail"),
      1);
  EXPECT_THROW(ExploreAll(scenario, {.only = {"flsh"}}), std::invalid_argument);
  EXPECT_THROW(ExploreAll(scenario, {.only = {"flush"}, .skip = {"flush"}}), std::invalid_argument);
}

TEST(Steering, NamesTheNicOnWhichAScenarioFailsAndReplaysOnIt) {
  const Scenario needs_uc = [](World& world, uint64_t /*variant*/) {
    const Endpoint endpoint(world.AddHost("a"), {.type = QpType::kUnreliable});
    return ScenarioResult{.ok = true};
  };
  const SearchReport report =
      ExploreAll(needs_uc, {.only = {"pause"}, .nics = {Nic::kMlx5, Nic::kIrdma}});
  ASSERT_EQ(report.violations, 1);
  EXPECT_THAT(ToString(report.examples[0]),
              AllOf(HasSubstr("# crash: the scenario threw"), HasSubstr("\nnic irdma\n")));
  EXPECT_TRUE(Replay(needs_uc, ToString(report.examples[0])));
  EXPECT_FALSE(Replay(needs_uc, "nic mlx5"));
}

TEST(SteeringDeathTest, AFatalSignalPrintsTheScenarioFirst) {
  const Scenario aborts = [](World& world, uint64_t /*variant*/) {
    if (!Must(world.AddHost("a").Devices())[0]->CreateProtectionDomain().ok()) std::abort();
    return ScenarioResult{.ok = true};
  };
  EXPECT_EXIT(ExploreAll(aborts, {.seed = 5}), ::testing::KilledBySignal(SIGABRT),
              "seed 5\non a call alloc_pd 1: fail ENOMEM");
}

TEST(Steering, AWaitUnderEndlessRnrIsAHang) {
  const Violation violation = OnlyViolationOf(Between([](Endpoint& a, Endpoint& /*b*/) {
    Must(a.cq->Arm(Notify::kAny));
    EXPECT_EQ(a.Send({}), 0);
    while (!a.cq->TakeNotification()) a.backend.Wait(kNever);
    return ScenarioResult{.ok = true};
  }));
  EXPECT_EQ(violation.kind, ViolationKind::kHang);
  EXPECT_THAT(violation.message,
              AllOf(HasSubstr("Backend::Wait on a"), HasSubstr("to post a receive")));
}

TEST(Steering, ALoopThatWaitsForNothingIsADeadlockAndOneThatSpinsIsAHang) {
  for (const Time deadline : {kNever, Time::zero()}) {
    const Violation violation = OnlyViolationOf(Between([&](Endpoint& a, Endpoint& /*b*/) {
      while (!a.cq->TakeNotification()) a.backend.Wait(deadline);
      return ScenarioResult{.ok = true};
    }));
    EXPECT_EQ(violation.kind, deadline == kNever ? ViolationKind::kDeadlock : ViolationKind::kHang);
  }
}

TEST(Steering, ASpinWithADeadlineOfItsOwnIsNoHang) {
  const Scenario patient = Between([](Endpoint& a, Endpoint& /*b*/) {
    while (a.backend.Now() < 10s) a.backend.Wait(Time::zero());
    return ScenarioResult{.ok = true};
  });
  EXPECT_FALSE(Replay(patient, ""));
}

TEST(Steering, AnOverrunCountsThoughTheScenarioClaimsSuccess) {
  const Violation violation = OnlyViolationOf(Between([](Endpoint& a, Endpoint& /*b*/) {
    for (int i = 0; i < 12; ++i) a.Send({.opcode = Opcode::kWrite});
    testing::Await(
        a.backend, [] { return false; }, 1ms);
    return ScenarioResult{.ok = true};
  }));
  EXPECT_EQ(violation.kind, ViolationKind::kOverrun);
}

TEST(Steering, ABudgetShowsWhatRetriesHide) {
  const auto with = [](const Budget& budget) {
    return Between([budget](Endpoint& a, Endpoint& b) {
      a.Send({});
      testing::Await(
          a.backend, [] { return false; }, 1ms);
      b.Receive(b.At(0, 8));
      return ScenarioResult{.ok = a.Next().ok(), .budget = budget};
    });
  };
  EXPECT_THAT(OnlyViolationOf(with({.rnr_naks = 0})).message, HasSubstr("too many RNR NAKs"));
  EXPECT_THAT(OnlyViolationOf(with({.time = 500us})).message, HasSubstr("too slow"));
  EXPECT_FALSE(Replay(with({.time = 1s, .rnr_naks = 1000}), ""));
}

class Napper final : public Task {
 public:
  Progress Poll(Time now) override {
    ++polls;
    return {.done = now >= until, .deadline = until};
  }

  Time until = kNever;
  int polls = 0;
};

TEST_F(PairTest, ABackgroundTaskRunsButIsNotWaitedFor) {
  Napper listener;
  Napper client;
  client.until = 1ms;
  world.SpawnBackground(b.backend, listener);
  world.Spawn(a.backend, client);
  EXPECT_EQ(world.Run(), RunResult::kDone);
  EXPECT_EQ(listener.polls, 1);
  world.Wake(b.backend);
  world.RunUntil(2ms);
  EXPECT_EQ(listener.polls, 2);
}

TEST_F(PairTest, ADeadlockNamesTheHostTheTaskAndWhatItWaitsFor) {
  Napper unnamed;
  Napper named;
  Must(a.cq->Arm(Notify::kAny));
  world.Spawn(a.backend, unnamed);
  world.Spawn(b.backend, named, "replica");
  EXPECT_EQ(world.Run(), RunResult::kDeadlock);
  EXPECT_THAT(world.WhoWaits(), AllOf(HasSubstr("the task Napper on a and the task replica on b"),
                                      HasSubstr("is armed, and empty")));
}

TEST_F(PairTest, TheWorldDrawsItsPage) {
  world.StartTimeline();
  Must(world.Inject("on a write 1: bad-key"));
  Do(ToB(Opcode::kWrite), a.At(0, 8));
  EXPECT_THAT(world.HtmlPage(), AllOf(HasSubstr("<svg"), HasSubstr("bad-key"),
                                      HasSubstr("the first failed completion")));
}

TEST(Steering, InjectRefusesATypoButNotAHostThatIsStillToCome) {
  ::testing::internal::CaptureStderr();
  {
    World world;
    world.AddHost("client");
    EXPECT_THAT(world.Inject("on clinet send 1: flush").ToString(),
                HasSubstr("did you mean 'client'?"));
    EXPECT_FALSE(world.Inject(On("client").Send(1).Crash("cleint")).ok());
    Must(world.Inject("on client2 packet 5%: drop"));
    EXPECT_EQ(world.UnfiredRules().size(), 1);
  }
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("unknown host 'client2'"));
}

TEST(Steering, AScriptsSeedMustComeBeforeTheHosts) {
  World world;
  Must(world.Inject("Seed 7\nvariant 2"));
  EXPECT_EQ(world.seed(), 7);
  world.AddHost("a");
  EXPECT_TRUE(world.Inject("seed 7").ok());
  EXPECT_FALSE(world.Inject("seed 8").ok());
  for (const char* wrong : {"seed", "seed x", "seed 1 2", "seed 1\nseed 2", "nic mlx6"})
    EXPECT_TRUE(ParseScript(wrong).error) << wrong;
}

}  // namespace
}  // namespace simverbs::sim
