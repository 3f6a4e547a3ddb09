// The rules of iWARP that its profile has, and that siw lets programs break.
#include <array>
#include <cerrno>
#include <memory>
#include <optional>
#include <utility>

#include "pair_fixture.h"
#include "simverbs/connector.h"

namespace simverbs::sim {
namespace {

class Iwarp : public ::testing::Test {
 protected:
  Iwarp() {
    testing::Await(client_host, [&] {
      client.Poll(world.Now());
      if (auto request = listener->TakeRequest())
        server.emplace(std::move(*request), ConnectorOptions{.done_at_accept = true});
      return server.has_value();
    });
  }
  void Accept() {
    server->Poll(world.Now());
    simverbs::Run(client_host, client);
  }
  std::optional<Completion> Next(Connector& end) {
    return testing::AwaitCompletion(client_host, end.cq());
  }

  World world;
  Backend& server_host = world.AddHost({.nic = Nic::kIwarp});
  Backend& client_host = world.AddHost({.nic = Nic::kIwarp});
  std::unique_ptr<Listener> listener = Must(server_host.Listen({.port = 7}, 1));
  Connector client{client_host, world.AddressOf(server_host, 7)};
  std::optional<Connector> server;
  std::array<std::byte, 8> memory{};
};

TEST_F(Iwarp, AServerThatSendsFirstGetsANote) {
  Accept();
  ASSERT_TRUE(Post(server->qp(), SendRequest{.opcode = Opcode::kWrite}).ok());
  EXPECT_TRUE(Next(*server));
  EXPECT_THAT(world.notes().at(0).text, HasSubstr("the client must send first"));
}

TEST_F(Iwarp, ASendWithNoReceiveEndsTheConnection) {
  Accept();
  ASSERT_TRUE(Post(client.qp(), SendRequest{}).ok());
  world.RunUntil(world.Now() + 1ms);
  EXPECT_EQ(client.connection().PollEvent().value().type, CmEventType::kDisconnected);
  EXPECT_EQ(world.misuses().at(0).kind, MisuseKind::kNoReceive);
}

TEST_F(Iwarp, AReadsSinkNeedsRemoteWrite) {
  Accept();
  const Sge sink = Must(client.Register(memory, Access::kLocalWrite))->Slice(0, 8);
  ASSERT_TRUE(Post(client.qp(), SendRequest{.opcode = Opcode::kRead, .sges = {&sink, 1}}).ok());
  EXPECT_THAT(Next(client).value(), FailedWith(CompletionStatus::kLocalProtectionError));
  EXPECT_THAT(world.misuses().at(0).text, HasSubstr("IBV_ACCESS_REMOTE_WRITE"));
}

TEST_F(Iwarp, AListenerThatGoesBeforeTheAcceptResetsTheConnection) {
  listener.reset();
  Accept();
  EXPECT_THAT(server->status(), FailsWithErrno(EINVAL));
  EXPECT_EQ(client.failure_event().value().status, -ECONNRESET);
}

TEST_F(Iwarp, AQueuePairCannotBeConnectedByHand) {
  Endpoint end(client_host);
  EXPECT_THAT(ConnectByHand(*end.qp, end.address(), end.address(), {}), FailsWithErrno(EINVAL));
}

}  // namespace
}  // namespace simverbs::sim
