#include "backend_sim/flawed_peers.h"
#include "backend_sim/pair_fixture.h"

namespace simverbs::sim {
namespace {

TEST(Searches, FindNothingInPeersWithoutBugs) {
  for (const SearchReport& report :
       {ExploreAll(FlawedScenario(Bug::kNone)), ExploreRandom(FlawedScenario(Bug::kNone), 500)}) {
    EXPECT_EQ(report.violations, 0) << ToString(report.examples.at(0));
    EXPECT_GT(report.by_outcome.at("ok"), 100);
    EXPECT_GT(report.by_outcome.at("failed"), 100);
  }
}

class PlantedBugs : public ::testing::TestWithParam<std::pair<Bug, ViolationKind>> {};

TEST_P(PlantedBugs, AreFoundAndShrunkToAScriptThatReplaysThem) {
  const auto [bug, kind] = GetParam();
  const Scenario scenario = FlawedScenario(bug);
  const SearchReport report = ExploreRandom(scenario, 600, {.spare_steps = 1000});
  ASSERT_GT(report.violations, 0);
  for (const Violation& violation : report.examples) {
    EXPECT_EQ(violation.kind, kind) << ToString(violation);
    EXPECT_LE(violation.rules.size(), 3) << ToString(violation);
  }
  EXPECT_LE(report.causes, 4) << "one bug should not fill the report";
  uint64_t counted = 0;
  for (const Violation& violation : report.examples) {
    counted += violation.count;
    const std::optional<Violation> again =
        Replay(scenario, ToString(violation), {.spare_steps = 1000});
    ASSERT_TRUE(again) << ToString(violation);
    EXPECT_EQ(std::tie(again->kind, again->message), std::tie(violation.kind, violation.message));
  }
  EXPECT_EQ(counted, report.violations);
  if (kind == ViolationKind::kHang) return;

  const Violation& first = report.examples.front();
  World world;
  Must(world.Inject(ToString(first)));
  EXPECT_EQ(world.seed(), first.seed);
  scenario(world, first.variant);
  EXPECT_THAT(world.UnfiredRules(), ElementsAre())
      << "a rule that does nothing should have been shrunk away";
}

INSTANTIATE_TEST_SUITE_P(
    Searches, PlantedBugs,
    ::testing::Values(std::pair(Bug::kReceiveRepostedLate, ViolationKind::kNeedlessFailure),
                      std::pair(Bug::kLengthUnchecked, ViolationKind::kMemory),
                      std::pair(Bug::kDisconnectIsSuccess, ViolationKind::kWrongResult),
                      std::pair(Bug::kNoDeadline, ViolationKind::kDeadlock),
                      std::pair(Bug::kBufferReusedEarly, ViolationKind::kMemory),
                      std::pair(Bug::kEstablishedAssumed, ViolationKind::kNeedlessFailure),
                      std::pair(Bug::kSpinsOnError, ViolationKind::kHang)));

TEST(Searches, FindAnObjectThatIsLeftBehindOnAnErrorPath) {
  const Scenario scenario = [](World& world, uint64_t /*variant*/) {
    auto pd = Must(world.AddHost("a").Devices()).front()->CreateProtectionDomain();
    if (!pd.ok()) return ScenarioResult{};
    const auto first = (*pd)->CreateSharedReceiveQueue(1, 1);
    const bool ok = (*pd)->CreateSharedReceiveQueue(1, 1).ok();
    if (!ok) pd->reset();
    return ScenarioResult{.ok = ok};
  };
  const SearchReport report = ExploreAll(scenario);
  EXPECT_EQ(report.examples.at(0).kind, ViolationKind::kLeak);
  EXPECT_THAT(report.examples.at(0).rules,
              ElementsAre(On("a").Call(Call::kCreateSrq, 2).Fail(ENOMEM)));
}

TEST(Searches, GiveTheSameReportForAnyNumberOfJobs) {
  const auto run = [](uint32_t jobs) {
    const SearchReport report =
        ExploreRandom(FlawedScenario(Bug::kDisconnectIsSuccess), 400, {.jobs = jobs});
    std::string examples;
    for (const Violation& violation : report.examples) examples += ToString(violation);
    return std::tuple(report.violations, report.by_fault, report.by_outcome, examples);
  };
  EXPECT_EQ(run(1), run(3));
}

}  // namespace
}  // namespace simverbs::sim
