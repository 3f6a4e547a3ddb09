#include <set>
#include <sstream>

#include "backend_sim/pair_fixture.h"
#include "clock/clock.h"
#include "clock/timer_heap.h"
#include "hca/handle_table.h"
#include "simverbs/core/random.h"
#include "simverbs/protocol/engine.h"

namespace simverbs::sim {
namespace {

std::string TraceOfOnePing(uint64_t seed) {
  std::ostringstream trace;
  World world(seed);
  world.TraceTo(trace);
  Backend& server_host = world.AddHost("server");
  Backend& client_host = world.AddHost("client");
  protocol::Engine server(server_host, {.role = protocol::Role::kServer});
  protocol::Engine client(
      client_host, {.address = world.AddressOf(server_host, protocol::kDefaultPort), .count = 1});
  world.Spawn(server_host, server);
  world.Spawn(client_host, client);
  world.Run();
  return trace.str();
}

TEST(Worlds, TheSeedDecidesTheTrace) {
  EXPECT_EQ(TraceOfOnePing(5), TraceOfOnePing(5));
  EXPECT_NE(TraceOfOnePing(5), TraceOfOnePing(6));
}

TEST(Worlds, SeedsGiveBothOrdersOfTheFirstReceiveAndEstablished) {
  std::set<bool> orders;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const std::string trace = TraceOfOnePing(seed);
    orders.insert(trace.find("server  complete RECV") < trace.find("server  event ESTABLISHED"));
  }
  EXPECT_THAT(orders, ElementsAre(false, true));
}

TEST(Worlds, NoEventAndNoDeadlineIsADeadlock) {
  World world;
  Backend& host = world.AddHost("lonely");
  protocol::Engine server(host, {.role = protocol::Role::kServer});
  world.Spawn(host, server);
  EXPECT_EQ(world.Run(), RunResult::kDeadlock);
}

// Posts one WRITE, and spins until it has completed.
struct SpinningWriter final : Task {
  explicit SpinningWriter(Endpoint& end) : end(end) {}
  Progress Poll(Time /*now*/) override {
    if (std::exchange(posted, true))
      return {.spinning = true, .done = end.cq->Poll({&completion, 1}) == 1};
    return {.spinning = end.Send({.opcode = Opcode::kWrite}) == 0};
  }

  Endpoint& end;
  bool posted = false;
  Completion completion;
};

using Tasks = PairTest;

TEST_F(Tasks, ThatSpinSeeACompletionOfTheirOwnPost) {
  Must(world.Inject("on a write 1: flush"));
  SpinningWriter task(a);
  world.Spawn(a.backend, task);
  EXPECT_EQ(world.Run(), RunResult::kDone);
  EXPECT_THAT(task.completion, FailedWith(CompletionStatus::kFlushed));
}

TEST_F(Tasks, ThatAreCancelledAreNotWaitedFor) {
  SpinningWriter task(a);
  world.Spawn(a.backend, task);
  world.Cancel(a.backend, task);
  EXPECT_EQ(world.RunUntil(1s), RunResult::kDone);
  EXPECT_EQ(world.Now(), 1s);
  EXPECT_FALSE(task.posted);
}

TEST(Worlds, RefuseAHostThatCannotBe) {
  EXPECT_FALSE(World().TryAddHost({.mtu_bytes = 1500}).ok());
}

TEST(Worlds, TheLinksRateAndLatencySetTheTime) {
  World world;
  const HostConfig slow{.latency = 50us, .bits_per_second = 1'000'000'000};
  Endpoint a(world.AddHost(slow));
  Endpoint b(world.AddHost(slow));
  testing::Connect(a, b);
  Must(a.cq->Arm(Notify::kAny));
  ASSERT_EQ(
      a.Send(
          {.opcode = Opcode::kWrite, .remote_address = b.region->iova(), .rkey = b.region->rkey()},
          a.At(0, 10240)),
      0);
  a.backend.Wait(kNever);
  // Ten packets with 82 bytes of framing each, one RETH, and an ACK of 86 bytes; 8 ns a byte.
  const Duration expected = 2 * 50us + 8ns * (10240 + 10 * 82 + 16 + 86);
  EXPECT_GE(world.Now(), expected);
  EXPECT_LT(world.Now(), expected + 250ns);
}

TEST(Worlds, ADeviceCanLackWhatATestTakesAway) {
  World world;
  Endpoint end(world.AddHost({.limits = {.max_qp = 1, .max_srq = 0, .windows_type2 = false}}));
  EXPECT_THAT(end.pd->CreateWindow(WindowType::kType2), FailsWithErrno(EOPNOTSUPP));
  EXPECT_THAT(end.pd->CreateSharedReceiveQueue(1, 1), FailsWithErrno(EOPNOTSUPP));
  EXPECT_THAT(end.pd->CreateQueuePair({.send_cq = end.cq.get()}), FailsWithErrno(ENOMEM));
}

TEST(Worlds, ADisconnectFromADeadPeerEndsWithATimeout) {
  World world;
  Backend& server = world.AddHost("server");
  Backend& client = world.AddHost("client");
  protocol::Engine engine(server, {.role = protocol::Role::kServer});
  world.Spawn(server, engine);
  const auto connection =
      Must(client.Resolve(world.AddressOf(server, protocol::kDefaultPort), std::nullopt, 1s));
  const auto next = [&] {
    return testing::Await(
               client, [&] { return connection->PollEvent(); }, 200s)
        .value();
  };
  next();
  Must(connection->ResolveRoute(1s));
  next();
  const Endpoint end(client, {.connection = connection.get()});
  Must(connection->Connect({}));
  ASSERT_EQ(next().type, CmEventType::kEstablished);
  Must(world.Inject(On("client").Cm(1).Crash("server")));
  Must(connection->Disconnect());
  EXPECT_EQ(next().status, -ETIMEDOUT);
  EXPECT_GT(world.Now(), 60s);
}

TEST(HandleTables, AHandleGoesStaleWithItsObject) {
  struct Thing {
    uint32_t handle = 0;
  };
  HandleTable<Thing> table;
  const uint32_t first = table.Create().handle;
  table.Destroy(*table.Find(first));
  EXPECT_EQ(SlotOf(table.Create().handle), SlotOf(first));
  EXPECT_EQ(table.Find(first), nullptr);
  EXPECT_EQ(table.Find(0), nullptr);
}

struct Probe {
  static void Fire(Probe& probe) { probe.log->emplace_back(probe.timer.when, probe.number); }

  Timer timer;
  size_t number = 0;
  std::vector<std::pair<Time, size_t>>* log = nullptr;
};

TEST(Events, RunInOrderOfTimeAndThenOfSettingWhicheverQueueHoldsThem) {
  Clock clock;
  Random random(1, Stream::kSearch, 0);
  std::vector<std::pair<Time, size_t>> log;
  std::vector<Probe> probes(5000);
  for (size_t i = 0; i < probes.size(); ++i) {
    probes[i] = {{}, i, &log};
    probes[i].timer.Bind<Probe::Fire>(&probes[i]);
    const Time when = clock.now() + Duration(random.Below(40));
    random.Below(4) == 0 ? clock.Schedule(probes[i].timer, when)
                         : clock.ScheduleTraffic(probes[i].timer, when);
    if (random.Below(20) == 0) clock.RunUntil(clock.now() + Duration(random.Below(30)));
  }
  clock.RunUntil(clock.now() + Duration(40));
  EXPECT_EQ(log.size(), probes.size());
  EXPECT_TRUE(std::ranges::is_sorted(log));
}

TEST(TimerHeaps, AgreeWithASortedSetUnderRandomInsertsAndCancels) {
  Random random(1, Stream::kSearch, 0);
  std::vector<Timer> timers(50);
  std::set<std::pair<Time, uint64_t>> model;
  TimerHeap heap;
  for (uint64_t step = 0; step < 5000; ++step) {
    Timer& timer = timers[random.Below(timers.size())];
    if (timer.pending()) {
      heap.Cancel(timer);
      model.erase({timer.when, timer.sequence});
    } else {
      timer = {Time(random.Below(20)), step};
      heap.Insert(timer);
      model.insert({timer.when, step});
    }
    ASSERT_EQ(heap.first() != nullptr ? heap.first()->sequence : 0,
              model.empty() ? 0 : model.begin()->second);
  }
}

}  // namespace
}  // namespace simverbs::sim
