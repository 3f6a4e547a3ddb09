#include "simverbs/protocol/engine.h"

#include <gmock/gmock.h>

#include "diagnosis.h"
#include "simulation.h"
#include "simverbs/connector.h"
#include "simverbs/sim/world.h"
#include "simverbs/testing/endpoint.h"

namespace simverbs::protocol {
namespace {

using namespace std::chrono_literals;

class Engines : public ::testing::Test {
 protected:
  Config ClientConfig(uint64_t count = 3) {
    return {
        .address = world.AddressOf(server_host, kDefaultPort), .validate = true, .count = count};
  }

  Engine& Spawn(Backend& host, const Config& config) {
    Engine& engine = *engines.emplace_back(std::make_unique<Engine>(host, config));
    world.Spawn(host, engine);
    return engine;
  }

  sim::World world;
  Backend& server_host = world.AddHost("server");
  Backend& client_host = world.AddHost("client");
  std::vector<std::unique_ptr<Engine>> engines;
};

TEST_F(Engines, OneClientsStallOrFailureTouchesNoOther) {
  Backend& frozen = world.AddHost("frozen");
  Backend& liar = world.AddHost("liar");
  testing::Must(world.Inject("on frozen send 2: pause 1h\non liar send 3: resize 3"));
  Engine& server = Spawn(server_host, {.role = Role::kServer, .persistent = true});
  Spawn(frozen, ClientConfig());
  Spawn(liar, ClientConfig());
  Engine& good = Spawn(client_host, ClientConfig(50));
  world.RunUntil(1ms);
  EXPECT_TRUE(good.done());
  EXPECT_EQ(good.Total().pings, 50);
  EXPECT_EQ(server.open_connections(), 1);
  EXPECT_EQ(server.Total().ending.outcome, Outcome::kBogusSize);
}

TEST_F(Engines, AServerRejectsBeyondItsClientsAndItsMemory) {
  for (const bool by_memory : {false, true}) {
    Config config = ClientConfig(100);
    config.address.port = by_memory ? 1 : 2;
    config.clients = 5;
    Spawn(server_host, {.role = Role::kServer,
                        .address = config.address,
                        .persistent = true,
                        .max_clients = by_memory ? 9U : 3U,
                        .max_memory = by_memory ? 3 * 64U : 9999U});
    Engine& clients = Spawn(client_host, config);
    world.Run();
    EXPECT_EQ(clients.Total().pings, 300);
    EXPECT_EQ(engines[engines.size() - 2]->Total().ending.outcome, Outcome::kRejected);
  }
}

TEST_F(Engines, AClientThatWouldValidateOnlyItsLastWriteIsRefused) {
  for (const bool validate : {false, true}) {
    const Engine& server = Spawn(server_host, {.role = Role::kServer, .mode = Mode::kBandwidth});
    world.RunUntil(world.Now() + 1ms);
    const Hello earlier{.mode = Mode::kBandwidth, .validate = validate};
    {
      Connector client(client_host, ClientConfig().address,
                       {.params = {.private_data = earlier.ToPrivateData()}});
      testing::Await(client_host, [&] { return client.Poll(world.Now()).done; });
      EXPECT_EQ(client.status().ok(), !validate);
    }
    world.Run();
    EXPECT_EQ(server.Total().ending.outcome == Outcome::kUnsupported, validate);
  }
}

TEST_F(Engines, AClientDoesNotValidateWithAServerThatChecksOnlyTheLastWrite) {
  Spawn(server_host,
        {.role = Role::kServer, .mode = Mode::kBandwidth, .checks_last_write_only = true});
  Config config = ClientConfig();
  config.mode = Mode::kBandwidth;
  const Engine& client = Spawn(client_host, config);
  world.Run();
  EXPECT_EQ(client.Total().ending.outcome, Outcome::kUnsupported);
  EXPECT_THAT(client.Total().ending.message, ::testing::HasSubstr("only the last WRITE"));
}

TEST_F(Engines, NoConnectionStarvesOnALinkThatIsFull) {
  Backend& slow = world.AddHost({.bits_per_second = 1'000'000'000});
  Config config = ClientConfig(0);
  config.clients = 200;
  Spawn(server_host, {.role = Role::kServer, .persistent = true});
  const Engine& clients = Spawn(slow, config);
  world.RunUntil(30ms);
  const std::vector<Report> reports = clients.Running();
  ASSERT_EQ(reports.size(), 200);
  for (const Report& report : reports) EXPECT_GT(report.pings, 0) << report.number;
}

TEST_F(Engines, ATaskThatSpinsUnderRunMovesTheWorldOn) {
  Spawn(server_host, {.role = Role::kServer});
  Config config = ClientConfig();
  config.poll = true;
  Engine client(client_host, config);
  world.RunSteps(1);
  simverbs::Run(client_host, client);
  EXPECT_EQ(client.Total().pings, 3);
}

TEST_F(Engines, ATaskWhoseTurnsAreSlowStillHasItsEventsCollected) {
  struct Slow final : Task {
    // Only a Wait moves the clock off the whole milliseconds.
    Progress Poll(Time now) override {
      core->RunUntil(now + 6ms);
      return {.spinning = true, .done = now % 1ms != 0ms || ++turns == 100};
    }

    sim::Core* core = nullptr;
    int turns = 0;
  } slow;
  slow.core = &world.simulation().core;
  simverbs::Run(client_host, slow);
  EXPECT_EQ(slow.turns, 3);
}

TEST_F(Engines, AClientThatWaitsFindsAServerThatComesLate) {
  Config config = ClientConfig();
  config.wait = 5s;
  Engine& client = Spawn(client_host, config);
  world.RunUntil(3s);
  Spawn(server_host, {.role = Role::kServer});
  EXPECT_EQ(world.Run(), sim::RunResult::kDone);
  EXPECT_EQ(client.Total().pings, 3);
}

TEST_F(Engines, WaitsCanBeEndless) {
  Config config = ClientConfig();
  config.timeout = config.wait = kNever;
  const Engine& client = Spawn(client_host, config);
  world.RunUntil(1s);
  const Engine& server = Spawn(server_host, {.role = Role::kServer, .timeout = kNever});
  EXPECT_EQ(world.Run(), sim::RunResult::kDone);
  EXPECT_TRUE(client.Total().ok() && server.Total().ok());
  EXPECT_EQ(client.Total().pings, 3);
}

TEST_F(Engines, AServerForOneClientKeepsItsListenerUntilThatIsConnected) {
  testing::Must(world.Inject("on server cm 1: delay 1ms"));
  const Config client = ClientConfig(0);
  const Engine& server = Spawn(server_host, {.role = Role::kServer});
  Spawn(client_host, client);
  world.RunUntil(500us);
  ASSERT_EQ(server.open_connections(), 1);
  EXPECT_FALSE(server_host.Listen(client.address, 1).ok());
  world.RunUntil(2ms);
  EXPECT_TRUE(server_host.Listen(client.address, 1).ok());
}

TEST_F(Engines, ANeighbourThatDoesNotAnswerIsMarkedInTheRoute) {
  Engine& client = Spawn(client_host, {.address = *SocketAddress::Parse("192.0.2.77", 1)});
  world.Run();
  const Ending ending = client.Total().ending;
  EXPECT_EQ(ending.outcome, Outcome::kUnreachable);
  EXPECT_THAT(ending.detail, ::testing::HasSubstr("ADDR_ERROR, status -110"));
  EXPECT_THAT(ending.route, ::testing::HasSubstr("no answer from 192.0.2.77  <-- missing"));
}

TEST(Diagnoses, AnIwarpRejectIsANegativeErrno) {
  const Ending ending = ExplainCmEvent({CmEventType::kRejected, -ECONNREFUSED}, {});
  EXPECT_THAT(ending.message, ::testing::HasSubstr("nothing listens"));
  EXPECT_THAT(ending.detail,
              ::testing::HasSubstr("status -111: Connection refused (ECONNREFUSED)"));
}

}  // namespace
}  // namespace simverbs::protocol
