#include "backend_sim/pair_fixture.h"
#include "simverbs/connector.h"
#include "simverbs/sim/violation.h"
#include "simverbs/testing/mock_completion_queue.h"
#include "simverbs/testing/mock_connection.h"

namespace simverbs::sim {
namespace {

TEST(Mocks, ACqNotifiesOnceForEachArming) {
  ::testing::NiceMock<testing::MockCompletionQueue> cq;
  cq.Complete({.id = 1});
  EXPECT_FALSE(cq.TakeNotification());
  Must(cq.Arm(Notify::kSolicited));
  cq.Complete({.id = 2});
  EXPECT_FALSE(cq.TakeNotification());
  cq.Complete({.id = 3, .status = CompletionStatus::kFlushed});
  EXPECT_TRUE(cq.TakeNotification());
  EXPECT_FALSE(cq.armed());

  std::array<Completion, 2> polled;
  EXPECT_EQ(cq.Poll(polled), 2);
  EXPECT_EQ(polled[1].id, 2);
  EXPECT_EQ(cq.unread(), 1);
}

TEST(Mocks, AConnectorDoesNotAcceptOnAConnectionThatMakesNoQueuePair) {
  auto connection = std::make_unique<::testing::NiceMock<testing::MockConnection>>();
  EXPECT_CALL(*connection, Accept).Times(0);
  World world;
  ON_CALL(*connection, device)
      .WillByDefault(::testing::Return(Must(world.AddHost("a").Devices())[0]));
  Connector connector(ConnectRequest{std::move(connection)});
  EXPECT_TRUE(connector.Poll({}).done);
  EXPECT_FALSE(connector.status().ok());
}

TEST(Printers, ShowWordsAndNotBytes) {
  using ::testing::PrintToString;
  EXPECT_EQ(PrintToString(Misuse{.host = "a", .text = "oops", .count = 2}), "a: oops (2 times)");
  EXPECT_EQ(PrintToString(On("a").Send(3).Flush()), "on a send 3: flush");
  EXPECT_EQ(PrintToString(RunResult::kDeadlock), "deadlock");
  EXPECT_EQ(PrintToString(Opcode::kRead), Name(Opcode::kRead));
  EXPECT_EQ(PrintToString(CompletionOpcode::kReceive), "RECV");
  EXPECT_EQ(PrintToString(ViolationKind::kLeak), "leak");
}

}  // namespace
}  // namespace simverbs::sim
