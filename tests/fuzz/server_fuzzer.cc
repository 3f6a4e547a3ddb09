// A hostile client against the real server, in any mode, on the simulator. Whatever it sends, the
// server must end, keep within its own memory, and leave nothing behind.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>

#include "simverbs/protocol/engine.h"
#include "simverbs/sim/world.h"
#include "simverbs/testing/endpoint.h"
#include "wire.h"

namespace simverbs::protocol {
namespace {

using namespace std::chrono_literals;
using testing::Endpoint;
using testing::Must;

constexpr uint32_t kMaxSize = 8192;

Config ChooseServer(FuzzedDataProvider& input) {
  return {.role = Role::kServer,
          .timeout = 20ms,
          .mode = input.PickValueInArray(
              {Mode::kPing, Mode::kReadLatency, Mode::kWriteLatency, Mode::kBandwidth}),
          .validate = input.ConsumeBool(),
          .tx_depth = 4,
          .memory = input.PickValueInArray({MemoryMode::kRegions, MemoryMode::kOneRegion,
                                            MemoryMode::kType2Window, MemoryMode::kType1Window}),
          .server_invalidates = input.ConsumeBool(),
          .read_invalidates = input.ConsumeBool(),
          .max_size = kMaxSize};
}

// Mostly a true advertisement with one field changed, so that the server gets past its checks.
void SendSomething(FuzzedDataProvider& input, Endpoint& client) {
  Message message{client.region->iova(), client.region->rkey(),
                  input.ConsumeIntegralInRange<uint32_t>(0, kMaxSize + 1)};
  const auto change = input.ConsumeIntegralInRange(0, 7);
  if (change == 1) message.address = input.ConsumeIntegral<uint64_t>();
  if (change == 2) message.rkey = input.ConsumeIntegral<uint32_t>();
  if (change == 3) message.length = input.ConsumeIntegral<uint32_t>();
  Encode(message, client.memory.data());
  if (change == 4) input.ConsumeData(client.memory.data(), kMessageBytes);
  client.Receive(client.At(2048, kMessageBytes));
  client.Send(
      {.opcode = change == 5 ? input.PickValueInArray({Opcode::kSendWithImmediate,
                                                       Opcode::kSendWithInvalidate,
                                                       Opcode::kWriteWithImmediate})
                             : Opcode::kSend,
       .rkey = change == 5 ? input.ConsumeIntegral<uint16_t>() : 0U},
      client.At(0, change == 6 ? input.ConsumeIntegralInRange<uint32_t>(0, 2000) : kMessageBytes));
}

void Attack(FuzzedDataProvider& input, sim::World& world, const SocketAddress& server,
            const Config& config) {
  const auto pass = [&](Duration time) { world.RunUntil(world.Now() + time); };
  Backend& host = world.AddHost("client");
  const std::unique_ptr<Connection> connection = Must(host.Resolve(server, std::nullopt, 1s));
  pass(10us);
  Must(connection->ResolveRoute(1s));
  pass(10us);
  Endpoint client(host, {.connection = connection.get()});
  const Hello hello{config.mode, config.duplex, input.ConsumeBool(),
                    input.ConsumeIntegralInRange<uint64_t>(0, 20)};
  Must(connection->Connect({.private_data = input.ConsumeBool()
                                                ? input.ConsumeRandomLengthString(kMaxConnectData)
                                                : hello.ToPrivateData()}));
  pass(20us);
  while (input.remaining_bytes() != 0) {
    SendSomething(input, client);
    pass(std::chrono::microseconds(input.ConsumeIntegralInRange(0, 15)));
  }
}

void Fuzz(FuzzedDataProvider& input) {
  sim::World world;
  {
    Backend& host = world.AddHost("server");
    Config config = ChooseServer(input);
    config.duplex = config.mode == Mode::kBandwidth && input.ConsumeBool();
    Engine server(host, config);
    world.Spawn(host, server);
    Attack(input, world, world.AddressOf(host, kDefaultPort), config);
    if (world.RunSteps(1'000'000) != sim::RunResult::kDone) std::abort();
  }
  world.ReportLeaks();
  for (const sim::Misuse& misuse : world.misuses()) {
    const bool clients_doing = misuse.host != "server" ||
                               misuse.kind == sim::MisuseKind::kRemoteKey ||
                               misuse.text.starts_with("a SEND of at least");
    if (clients_doing) continue;
    std::fprintf(stderr, "%s\n", misuse.text.c_str());
    std::abort();
  }
}

}  // namespace
}  // namespace simverbs::protocol

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  simverbs::protocol::Fuzz(input);
  return 0;
}
