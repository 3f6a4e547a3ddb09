// The simulator's speed in wall time, set up as rping sets it up. An item is a ping or a WRITE.
#include <benchmark/benchmark.h>

#include <cstring>

#include "heap.h"
#include "simverbs/protocol/engine.h"
#include "simverbs/sim/world.h"

namespace simverbs::bench {
namespace {

using protocol::Config;

constexpr uint32_t kMessageBytes = 64 << 10;

// Times an endless run, once every connection is well under way.
void Measure(benchmark::State& state, Config config) {
  const uint64_t bytes_before = HeapNow().live_bytes;
  sim::World world;
  world.WatchBuffers(false);
  Backend& server_host = world.AddHost("server");
  Backend& client_host = world.AddHost("client");
  config.address = world.AddressOf(server_host, protocol::kDefaultPort);
  config.timeout = std::chrono::minutes(2);
  protocol::Engine client(client_host, config);
  config.role = protocol::Role::kServer;
  config.persistent = true;
  config.max_clients = config.clients;
  protocol::Engine server(server_host, config);
  world.Spawn(server_host, server);
  world.Spawn(client_host, client);
  const auto under_way = [](const protocol::Report& report) { return report.pings > 10; };
  do {
    world.RunSteps(1'000'000);
  } while (!std::ranges::all_of(client.Running(), under_way));

  const uint64_t pings_before = client.Total().pings;
  const HeapUse before = HeapNow();
  for (const auto& step : state) {
    benchmark::DoNotOptimize(&step);
    world.RunSteps(200'000);
  }
  state.counters["allocations"] = static_cast<double>(HeapNow().allocations - before.allocations);
  state.counters["bytes_per_end"] =
      static_cast<double>(before.live_bytes - bytes_before) / (2.0 * config.clients);
  state.SetItemsProcessed(static_cast<int64_t>(client.Total().pings - pings_before));
  if (client.open_connections() != config.clients) state.SkipWithError("a connection failed");
}

void Pings(benchmark::State& state) {
  Measure(state, {.validate = true, .clients = static_cast<uint32_t>(state.range(0))});
}
void Bandwidth(benchmark::State& state) {
  Measure(state, {.mode = protocol::Mode::kBandwidth, .size = kMessageBytes});
}

void Memcpy(benchmark::State& state) {
  // Aligned, which gives memcpy its best.
  alignas(4096) static std::array<char, kMessageBytes> from;
  alignas(4096) static std::array<char, kMessageBytes> to;
  from.fill(1);
  for (const auto& step : state) {
    benchmark::DoNotOptimize(&step);
    benchmark::DoNotOptimize(std::memcpy(to.data(), from.data(), to.size()));
    benchmark::ClobberMemory();
  }
  state.SetItemsProcessed(state.iterations());
}

BENCHMARK(Pings)->Arg(1)->Arg(100)->Arg(10'000)->Iterations(50);
BENCHMARK(Bandwidth)->Iterations(10);
BENCHMARK(Memcpy);

}  // namespace
}  // namespace simverbs::bench
