// Copy this file, and put your protocol in the place of VerifiedWrite. It is tested in four ways:
// on a mock, on the simulator with one fault, under every single fault, and on a real device.
#include <gtest/gtest.h>

#include "simverbs/sim/search.h"
#include "simverbs/testing/endpoint.h"
#include "simverbs/testing/matchers.h"
#include "simverbs/testing/mock_work_queue.h"

#ifdef HAVE_IBVERBS
#include "simverbs/ibverbs/backend.h"
#endif

namespace {

using namespace simverbs;
using namespace simverbs::testing;
using ::testing::AllOf;

// The protocol: WRITEs a record, READs it back, and compares. It only posts and is told of
// completions, so it runs on anything.
struct VerifiedWrite {
  bool Start(WorkQueue& queue, uint64_t address, uint32_t rkey) const {
    const SendRequest requests[] = {
        {.opcode = Opcode::kWrite,
         .flags = SendFlags::kNone,
         .sges = {&record_sge, 1},
         .remote_address = address,
         .rkey = rkey},
        {.opcode = Opcode::kRead, .sges = {&echo_sge, 1}, .remote_address = address, .rkey = rkey}};
    return queue.PostSend(requests).ok();
  }

  bool Succeeded(const Completion& completion) const {
    return completion.ok() && std::ranges::equal(record, echo);
  }

  std::span<const std::byte> record{};
  std::span<const std::byte> echo{};
  Sge record_sge{};
  Sge echo_sge{};
};

// Runs it between two hosts. `ok` is what the protocol claims; `wrong` is set if that is a lie.
sim::ScenarioResult RunBetween(Backend& client_host, Backend& server_host) try {
  Endpoint client(client_host);
  Endpoint server(server_host);
  Connect(client, server);
  const std::span<std::byte> record = std::span(client.memory).first(64);
  std::ranges::fill(record, std::byte{'x'});
  const VerifiedWrite write{record, std::span(client.memory).subspan(64, 64), client.At(0, 64),
                            client.At(64, 64)};
  const bool ok = write.Start(*client.qp, server.region->iova(), server.region->rkey()) &&
                  write.Succeeded(client.Next());
  const bool stored = std::ranges::equal(record, std::span(server.memory).first(64));
  return {.ok = ok, .wrong = ok && !stored ? "claims a record that was not stored" : ""};
} catch (const std::runtime_error& error) {  // Endpoint throws if a call fails or nothing comes.
  return {.outcome = error.what()};
}

sim::ScenarioResult Scenario(sim::World& world, uint64_t /*variant*/) {
  Backend& client = world.AddHost("client");
  return RunBetween(client, world.AddHost("server"));
}

TEST(VerifiedWrite, ReadsBackWhatItWrote) {
  ::testing::StrictMock<MockWorkQueue> queue;
  const ::testing::InSequence in_order;
  EXPECT_CALL(queue, Send(AllOf(IsRequest(Opcode::kWrite, 8), Targets(0x1000, 7))));
  EXPECT_CALL(queue, Send(AllOf(IsRequest(Opcode::kRead, 8), Targets(0x1000, 7))));

  const VerifiedWrite write{.record_sge = {.length = 8}, .echo_sge = {.length = 8}};
  EXPECT_TRUE(write.Start(queue, 0x1000, 7));
  EXPECT_FALSE(write.Succeeded({.status = CompletionStatus::kFlushed}));
}

TEST(VerifiedWrite, NoticesAFlippedBit) {
  sim::World world(/*seed=*/1);
  ASSERT_THAT(world.Inject(sim::On("client").Write(1).Corrupt()), IsOk());

  EXPECT_FALSE(Scenario(world, 0).ok);
  EXPECT_TRUE(world.UnfiredRules().empty());
  EXPECT_TRUE(world.misuses().empty());
}

TEST(VerifiedWrite, IsRightUnderEverySingleFault) {
  const sim::SearchReport report = sim::ExploreAll(Scenario);

  // Each is printed as a script that replays it.
  for (const sim::Violation& violation : report.examples) ADD_FAILURE() << ToString(violation);
  EXPECT_GT(report.by_outcome.at("ok"), 0);
  EXPECT_GT(report.by_outcome.at("failed"), 0);
}

#ifdef HAVE_IBVERBS
TEST(VerifiedWrite, WorksOnARealDevice) {
  const std::unique_ptr<Backend> backend = ibverbs::CreateBackend();
  if (!backend->Devices().ok()) GTEST_SKIP() << "no RDMA device";

  const sim::ScenarioResult result = RunBetween(*backend, *backend);
  EXPECT_TRUE(result.ok) << result.outcome;
  EXPECT_EQ(result.wrong, "");
}
#endif

}  // namespace
