#include "bench/heap.h"

#include <gtest/gtest.h>

#include "simverbs/protocol/engine.h"
#include "simverbs/sim/world.h"

namespace simverbs::protocol {
namespace {

using bench::HeapNow;

class Heaps : public ::testing::Test {
 protected:
  sim::World world;
  Backend& server_host = world.AddHost("server");
  Backend& client_host = world.AddHost("client");
  Config client_config{.address = world.AddressOf(server_host, kDefaultPort), .validate = true};
};

TEST_F(Heaps, AreNotTouchedByARunThatIsUnderWay) {
  for (const Mode mode : {Mode::kPing, Mode::kReadLatency, Mode::kWriteLatency, Mode::kBandwidth}) {
    client_config.mode = mode;
    Engine server(server_host, {.role = Role::kServer, .mode = mode});
    Engine client(client_host, client_config);
    world.Spawn(server_host, server);
    world.Spawn(client_host, client);
    world.RunSteps(100'000);
    const uint64_t pings = client.Total().pings;
    const uint64_t before = HeapNow().allocations;
    world.RunSteps(100'000);
    EXPECT_EQ(HeapNow().allocations, before) << Name(mode);
    EXPECT_GT(client.Total().pings, pings + 1000);
    client.Interrupt();
    world.Wake(client_host);
    ASSERT_EQ(world.Run(), sim::RunResult::kDone);
  }
}

TEST_F(Heaps, StayFlatOverConnectionsOneAfterAnother) {
  constexpr uint64_t kConnections = 100'000;
  client_config.count = 1;
  Engine server(server_host, {.role = Role::kServer, .persistent = true});
  world.Spawn(server_host, server);
  uint64_t after_warm_up = 0;
  for (uint64_t i = 0; i < kConnections; ++i) {
    Engine client(client_host, client_config);
    world.Spawn(client_host, client);
    while (!client.done()) world.RunSteps(16);
    if (i == 1000) after_warm_up = HeapNow().live_bytes;
  }
  EXPECT_LE(HeapNow().live_bytes, after_warm_up + 16384);
  EXPECT_EQ(server.Total().pings, kConnections);
  EXPECT_TRUE(server.Total().ok());
}

}  // namespace
}  // namespace simverbs::protocol
