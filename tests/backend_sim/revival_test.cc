// Core::Revive, on the ideal network and among switches.
#include "backend_sim/pair_fixture.h"
#include "simulation.h"

namespace simverbs::sim {
namespace {

class Revival : public ::testing::TestWithParam<bool> {
 protected:
  Revival() {
    if (GetParam()) core.UseSwitches({});
    first = &world.AddHost("a");
    second = &world.AddHost("b");
  }

  // A WRITE from "a" over a new connection. `meanwhile` runs once it has been posted.
  template <typename Meanwhile>
  std::optional<Completion> Write(Meanwhile meanwhile) {
    Endpoint a(*first);
    Endpoint b(*second);
    testing::Connect(a, b, {.ack_timeout = 10, .retries = 1});
    const SendRequest write{
        .opcode = Opcode::kWrite, .remote_address = b.region->iova(), .rkey = b.region->rkey()};
    EXPECT_EQ(a.Send(write, a.At(0, 16384)), 0);
    meanwhile();
    return testing::AwaitCompletion(*first, *a.cq);
  }

  World world;
  Core& core = world.simulation().core;
  Backend* first = nullptr;
  Backend* second = nullptr;
};

TEST_P(Revival, ACrashedHostAnswersAgain) {
  EXPECT_FALSE(Write([&] { core.Crash(1); }).value().ok());
  core.Revive(1);
  EXPECT_TRUE(Write([] {}).value().ok());
}

TEST_P(Revival, ARemovedDeviceSendsAgain) {
  EXPECT_FALSE(Write([&] { core.RemoveDevice(0); }).has_value());
  core.Revive(0);
  EXPECT_TRUE(Write([] {}).value().ok());
}

TEST_P(Revival, ALinkThatWasCutStaysCut) {
  core.CutLink(1);
  core.Crash(1);
  core.Revive(1);
  EXPECT_FALSE(core.device(1).reachable());
  core.RestoreLink(1);
  EXPECT_TRUE(Write([] {}).value().ok());
}

INSTANTIATE_TEST_SUITE_P(WithSwitches, Revival, ::testing::Bool());

}  // namespace
}  // namespace simverbs::sim
