// The fabric of switches, through the World: what holds for any of them, and each mechanism and
// fault.
#include <gmock/gmock.h>

#include <map>
#include <random>
#include <sstream>

#include "pair_fixture.h"
#include "simverbs/sim/script.h"
#include "testbed.h"

namespace simverbs::sim {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::Gt;
using ::testing::IsEmpty;
using ::testing::Lt;

SwitchConfig SwitchesOf(std::string_view settings) {
  const ParsedSwitchConfig parsed = ParseSwitchSettings(settings);
  EXPECT_EQ(parsed.error, "");
  return parsed.config;
}

// Hosts of 10 Gb/s, which keeps the count of packets low.
struct Bed : Testbed {
  Bed(const SwitchConfig& config, int count, LinkLayer layer = LinkLayer::kEthernet,
      Nic nic = Nic::kGeneric)
      : Testbed(config) {
    for (int i = 0; i < count; ++i)
      AddHost({.link_layer = layer, .bits_per_second = 10'000'000'000, .nic = nic});
  }
  Bed(std::string_view settings, int count) : Bed(SwitchesOf(settings), count) {}

  void Incast(const RcSettings& settings = {}) {
    for (size_t i = 1; i < hosts.size(); ++i) Start(hosts[i], hosts[0], settings);
  }
  const Counters& Of(size_t host) const { return world.CountersOf(*hosts[host].backend); }
  uint64_t Drops() const {
    uint64_t drops = 0;
    for (const SwitchPortStatus& port : world.SwitchPorts()) drops += port.drops;
    return drops;
  }
};

// Follows each packet by its number.
struct Ledger final : Observer {
  void OnEvent(const Event& event) override {
    if (event.kind == Event::Kind::kPacketSent) {
      ++sent;
      mistakes += under_way.emplace(event.packet, event.text).second ? 0 : 1;
    }
    const bool never_left = event.text.ends_with("the sender is down");
    if ((event.kind == Event::Kind::kPacketArrived || event.kind == Event::Kind::kPacketLost) &&
        !never_left)
      mistakes += under_way.erase(event.packet) == 1 ? 0 : 1;
  }

  uint64_t sent = 0;
  uint64_t mistakes = 0;
  std::map<uint64_t, std::string> under_way;
};

// A fabric, hosts and flows that the seed chooses.
class AnyFabric : public ::testing::TestWithParam<uint32_t> {
 protected:
  uint32_t Below(uint32_t bound) { return static_cast<uint32_t>(random_() % bound); }

  void Build(uint8_t lossless) {
    const uint32_t leaves = 1 + Below(3);
    config = {.leaves = leaves,
              .spines = 1 + Below(2),
              .hosts_per_leaf = 2,
              .uplink_bits_per_second = uint64_t{1'000'000'000} << Below(5),
              .uplink_latency = Duration(Below(6000)),
              .buffer_bytes = uint64_t{16384} << Below(5),
              .beta = 1U << Below(7),
              .lossless_priorities = lossless,
              .ecn = Below(2) == 0,
              .kmin_bytes = 4000,
              .kmax_bytes = 40'000};
    if (Below(3) == 0) config.pause_bytes = Below(16384);
    bed.emplace(config, GetParam());
    bed->world.AddObserver(ledger);
    const LinkLayer layer = GetParam() % 4 == 0 ? LinkLayer::kInfiniBand : LinkLayer::kEthernet;
    for (int i = 0; i < 6; ++i) {
      rates.push_back(uint64_t{2'500'000'000} << Below(3));
      bed->AddHost(
          {.link_layer = layer, .latency = Duration(Below(6000)), .bits_per_second = rates.back()});
    }
    for (int i = 0; i < 8; ++i) {
      bed->Start(bed->hosts[Below(6)], bed->hosts[Below(3)],
                 {.mtu_bytes = 512U << Below(4),
                  .ack_timeout = 20,
                  .traffic_class = static_cast<uint8_t>(Below(3) << 5)})
          .opcode = Below(4) == 0 ? Opcode::kRead : Opcode::kWrite;
    }
  }

  void EndFlowsAndDrain() {
    bed->flows.clear();
    bed->world.RunUntil(bed->world.Now() + 1s);
  }

  SwitchConfig config;
  std::vector<uint64_t> rates;
  Ledger ledger;
  std::optional<Testbed> bed;

 private:
  std::mt19937 random_{GetParam()};
};

TEST_P(AnyFabric, MakesAndLosesNoPacketUnaccounted) {
  Build(static_cast<uint8_t>(Below(8)));
  Must(
      bed->world.Inject("on leaf0 packet 1%: drop\n on leaf0/spine0 packet 2%: duplicate\n"
                        "on host3 packet 1%: delay 30us\n at 100us: link-down leaf0/spine0 100us\n"
                        "at 200us: pause-storm host1 150us\n at 300us: pfc-off leaf0 200us\n"
                        "at 50us: slow-receiver 1G 400us host0\n at 700us: link-down leaf0 50us"));
  bed->Run(1ms);
  EndFlowsAndDrain();
  EXPECT_GT(ledger.sent, 50);
  EXPECT_EQ(ledger.mistakes, 0);
  EXPECT_THAT(ledger.under_way, IsEmpty());
  EXPECT_THAT(bed->world.SwitchPorts(), Each(::testing::Field(&SwitchPortStatus::queued_bytes, 0)));
  EXPECT_EQ(bed->world.NextEventTime(), kNever);
}

TEST_P(AnyFabric, NeverDropsInALosslessPriority) {
  Build(0xff);
  Must(bed->world.Inject("at 200us: pause-storm host1 300us\n at 50us: slow-receiver 500M host0"));
  bed->Run(2ms);
  EndFlowsAndDrain();
  Duration paused{};
  for (const Node& host : bed->hosts) {
    EXPECT_EQ(bed->world.CountersOf(*host.backend).drops, 0);
    paused += bed->world.CountersOf(*host.backend).paused;
  }
  for (const SwitchPortStatus& port : bed->world.SwitchPorts()) paused += port.paused;
  EXPECT_GT(paused, 0us);
  EXPECT_THAT(ledger.under_way, IsEmpty());
}

TEST_P(AnyFabric, HasNoLinkThatBeatsItsRate) {
  Build(static_cast<uint8_t>(Below(8)));
  std::map<std::string, double> bits_before;
  Time before{};
  double busiest = 0;
  bed->Run(1ms, [&] {
    const double seconds = std::chrono::duration<double>(bed->world.Now() - before).count();
    before = bed->world.Now();
    const auto check = [&](const std::string& name, uint64_t rate, uint64_t packets,
                           uint64_t bytes) {
      const double bits = Testbed::BitsOnTheWire(packets, bytes);
      const double sent = bits - std::exchange(bits_before[name], bits);
      // A packet counts from its start.
      EXPECT_LE(sent, static_cast<double>(rate) * seconds + 8 * 4200) << name;
      busiest = std::max(busiest, sent / seconds / static_cast<double>(rate));
    };
    for (const SwitchPortStatus& port : bed->world.SwitchPorts()) {
      const bool is_to_host = port.name.find("host") != std::string::npos;
      check(port.name,
            is_to_host ? rates[static_cast<size_t>(port.name.back() - '0')]
                       : config.uplink_bits_per_second,
            port.packets_sent, port.bytes_sent);
    }
    for (size_t i = 0; i < rates.size(); ++i) {
      const Counters& counters = bed->world.CountersOf(*bed->hosts[i].backend);
      check(std::to_string(i), rates[i], counters.packets_sent, counters.bytes_sent);
    }
  });
  EXPECT_GT(busiest, 0.9);
}

INSTANTIATE_TEST_SUITE_P(Seeds, AnyFabric, ::testing::Range(0U, 12U));

TEST(Switches, GiveOneRunForOneSeed) {
  const auto hash = [](uint64_t seed) {
    Testbed bed(SwitchesOf("leaves=2,hosts=2,kmin=5k,kmax=200k,buffer=200k"), seed);
    bed.world.StartTraceHash();
    Node& receiver = bed.AddHost({});
    for (int i = 0; i < 3; ++i) bed.Start(bed.AddHost({}), receiver);
    bed.Run(200us);
    return bed.world.trace_hash();
  };
  EXPECT_EQ(hash(1), hash(1));
  EXPECT_NE(hash(1), hash(2));
}

TEST(Switches, ShareAPortEquallyByPausingItsSenders) {
  Bed bed("buffer=256k,ecn=off", 5);
  bed.Incast();
  bed.Run(1ms);
  const std::vector<double> rates = bed.Rates(4ms);
  EXPECT_THAT(std::span(rates).subspan(1), Each(DoubleNear(2.5, 0.1)));
  EXPECT_EQ(bed.Drops(), 0);
  // The last is still on its way.
  EXPECT_EQ(bed.Of(1).pause_frames_received + 1, bed.Port("leaf0/host1").pause_frames_sent);
  EXPECT_THAT(bed.Of(1).paused, AllOf(Gt(3ms), Lt(4ms)));
}

TEST(Switches, PauseOnlyThePrioritiesThatAreNamed) {
  for (const auto& [dscp, drops] : {std::pair(26, false), std::pair(0, true)}) {
    Bed bed("buffer=64k,ecn=off,pfc=3", 3);
    bed.Incast({.traffic_class = static_cast<uint8_t>(dscp << 2)});
    bed.Run(1ms);
    EXPECT_EQ(bed.Drops() != 0, drops);
    EXPECT_EQ(bed.Of(1).pause_frames_received == 0, drops);
  }
}

TEST(Switches, DropWhereTheHeadroomIsTooSmall) {
  Bed bed("buffer=64k,ecn=off,headroom=2k", 6);
  bed.Incast();
  bed.Run(1ms);
  EXPECT_GT(bed.Drops(), 0);
}

TEST(Switches, LetALossyQueueTakeHalfOfTheBuffer) {
  Bed bed("buffer=200k,ecn=off,pfc=off", 3);
  bed.Incast();
  bed.Run(1ms);
  EXPECT_NEAR(static_cast<double>(bed.Port("leaf0/host0").most_queued_bytes), 102'400, 1200);
}

TEST(Switches, KeepQueuesShortWithDcqcnForWritesAndReads) {
  for (const Opcode opcode : {Opcode::kWrite, Opcode::kRead}) {
    Bed bed("kmin=5k,kmax=200k,pmax=1%", 3);
    for (const size_t i : {1U, 2U}) {
      if (opcode == Opcode::kWrite) bed.Start(bed.hosts[i], bed.hosts[0]);
      if (opcode == Opcode::kRead) bed.Start(bed.hosts[0], bed.hosts[i]).opcode = opcode;
    }
    bed.Run(30ms);
    const std::vector<double> rates = bed.Rates(10ms);
    EXPECT_GT(rates[1] + rates[2], 8);
    EXPECT_LT(bed.Port("leaf0/host0").queued_bytes, 200'000);
    EXPECT_EQ(bed.Of(1).pause_frames_received, 0);
    EXPECT_GT(bed.Of(0).marked_packets_received, bed.Of(0).cnps_sent);
    EXPECT_NEAR(static_cast<double>(bed.Of(0).cnps_sent),
                static_cast<double>(bed.Of(1).cnps_handled + bed.Of(2).cnps_handled), 1);
  }
}

TEST(Switches, MarkNothingFromAnAdapterWithoutDcqcn) {
  Bed bed(SwitchesOf("kmin=5k,kmax=20k"), 3, LinkLayer::kEthernet, Nic::kRxe);
  bed.Incast();
  bed.Run(1ms);
  EXPECT_GT(bed.Port("leaf0/host0").queued_bytes, 20'480);
  EXPECT_EQ(bed.Port("leaf0/host0").marks, 0);
}

TEST(Switches, UseCreditsOnInfiniBand) {
  Bed bed(SwitchesOf("pfc=off,kmin=0,kmax=0"), 4, LinkLayer::kInfiniBand);
  bed.Incast();
  bed.Run(2ms);
  EXPECT_EQ(bed.Drops(), 0);
  EXPECT_GT(bed.Of(1).paused, 1ms);
  EXPECT_EQ(bed.Of(1).pause_frames_received + bed.Of(0).cnps_sent, 0);
  EXPECT_LT(bed.Port("leaf0/host0").most_queued_bytes, 120'000);
  EXPECT_GT(bed.flows[0].completed, 4);
}

TEST(Switches, KeepAFlowOnThePathThatItsLabelChooses) {
  std::map<std::string, int> flows_by_uplink;
  for (uint32_t label = 1; label <= 32; ++label) {
    Bed bed("leaves=2,spines=4,hosts=1", 2);
    bed.Incast({.flow_label = label});
    bed.Run(20us);
    for (const SwitchPortStatus& port : bed.world.SwitchPorts()) {
      if (port.name.starts_with("leaf1/spine") && port.packets_sent != 0)
        ++flows_by_uplink[port.name];
    }
  }
  int flows = 0;
  for (const auto& [uplink, count] : flows_by_uplink) flows += count;
  EXPECT_EQ(flows, 32);
  EXPECT_EQ(flows_by_uplink.size(), 4);
}

TEST(Switches, CarryNoMoreThanTheUplinksDo) {
  Bed bed("leaves=2,spines=1,hosts=1,uplink=4G,buffer=64k,ecn=off", 2);
  bed.Incast();
  bed.Run(1ms);
  EXPECT_NEAR(bed.Rates(2ms)[1], 4, 0.1);
}

TEST(SwitchFaults, ADeadSpineIsRoutedAroundAndADeadLeafTakesItsHostsDown) {
  Bed bed("leaves=2,spines=2,hosts=2", 3);
  Must(bed.world.Inject("at 100us: crash spine0\n at 5ms: crash leaf1"));
  for (uint32_t label = 1; label <= 4; ++label)
    bed.Start(bed.hosts[2], bed.hosts[0], {.ack_timeout = 8, .retries = 3, .flow_label = label});
  bed.Run(4ms);
  EXPECT_GT(bed.Of(2).retransmissions, 0);
  EXPECT_THAT(bed.flows, Each(::testing::Field(&Testbed::Flow::has_failed, false)));
  bed.Run(10ms);
  EXPECT_THAT(bed.flows, Each(::testing::Field(&Testbed::Flow::has_failed, true)));
  EXPECT_EQ(Must(Must(bed.hosts[2].backend->Devices())[0]->QueryPort(1)).state, PortState::kDown);
  EXPECT_EQ(bed.Of(2).link_downs, 1);
  EXPECT_EQ(bed.Of(0).link_downs, 0);
  EXPECT_THAT(bed.world.UnfiredRules(), IsEmpty());
}

TEST(SwitchFaults, ARuleOnALinkStrikesWhatCrossesItEitherWay) {
  std::ostringstream trace;
  Bed bed("leaves=2,spines=1,hosts=2", 3);
  bed.world.TraceTo(trace);
  Must(bed.world.Inject(
      "on spine0/leaf1 packet 2 to host0: drop\n on leaf1/spine0 packet 1 to host2: drop"));
  bed.Incast();
  bed.Run(100us);
  EXPECT_THAT(trace.str(), AllOf(HasSubstr("dropped by a fault at leaf1/spine0"),
                                 HasSubstr("dropped by a fault at spine0/leaf1")));
  EXPECT_EQ(bed.Of(1).drops, 0);
}

TEST(SwitchFaults, APauseStormSpreadsToAFlowThatIsNotForItsHost) {
  Bed bed("leaves=2,spines=1,hosts=2,buffer=64k,ecn=off", 4);
  Must(bed.world.Inject(At(1ms).PauseStorm(3ms, "host0")));
  bed.Start(bed.hosts[2], bed.hosts[0]);
  bed.Start(bed.hosts[3], bed.hosts[1]);
  EXPECT_GT(bed.Rates(1ms)[3], 9.9);
  bed.Run(1ms);
  EXPECT_EQ(bed.Rates(2ms)[3], 0);
  EXPECT_GT(bed.Rates(1ms)[3], 9);
  EXPECT_EQ(bed.Of(0).pausing, 3ms);
  // A pause, a repeat after 1.68 ms, and its end.
  EXPECT_EQ(bed.Of(0).pause_frames_sent, 3);
}

TEST(SwitchFaults, APauseStormWithoutPfcNeverFires) {
  Bed bed("pfc=off", 2);
  Must(bed.world.Inject("at 1us: pause-storm host0"));
  bed.Run(10us);
  EXPECT_EQ(bed.world.UnfiredRules().size(), 1);
}

TEST(SwitchFaults, ASlowReceiverPausesOrElseDrops) {
  Bed bed("buffer=64k,ecn=off", 2);
  Must(bed.world.Inject("at 0s: slow-receiver 2G host0\n at 5ms: pfc-off host0"));
  bed.Incast();
  bed.Run(1ms);
  EXPECT_NEAR(bed.Rates(4ms)[1], 2, 0.05);
  EXPECT_GT(bed.Of(0).pause_frames_sent, 0);
  EXPECT_EQ(bed.Of(0).buffer_overflows, 0);
  bed.Run(1ms);
  EXPECT_GT(bed.Of(0).buffer_overflows, 0);
}

TEST(SwitchFaults, APortWithoutPfcLosesOnlyItsOwnPackets) {
  Bed bed("buffer=128k,ecn=off", 4);
  Must(bed.world.Inject(At(0s).PfcOff({}, "host2")));
  bed.Incast();
  bed.Run(2ms);
  EXPECT_GT(bed.Of(2).drops, 0);
  EXPECT_EQ(bed.Of(2).pause_frames_received, 0);
  EXPECT_EQ(bed.Of(1).drops + bed.Of(3).drops, 0);
}

// Each host sends two switches on, so each link's packets wait for the next link.
std::vector<std::string> DeadlocksInARing(size_t flows, LinkLayer layer) {
  SwitchConfig ring = SwitchesOf("hosts=1,uplink=10G,buffer=64k,xoff=20k,ecn=off");
  ring.switches = {"a", "b", "c", "d", "e"};
  ring.links = {{"a", "b"}, {"b", "c"}, {"c", "d"}, {"d", "e"}, {"e", "a"}};
  Bed bed(ring, 5, layer);
  for (size_t i = 0; i < flows; ++i) bed.Start(bed.hosts[i], bed.hosts[(i + 2) % 5]);
  bed.Run(10ms);
  return bed.world.PfcDeadlocks();
}

TEST(SwitchFaults, ACycleOfPausesIsReportedAndAChainIsNot) {
  const std::string cycle =
      "a/b waits for b/c, which waits for c/d, which waits for d/e, which waits for e/a, which "
      "waits for a/b";
  EXPECT_THAT(DeadlocksInARing(5, LinkLayer::kEthernet),
              ElementsAre("PFC deadlock in priority 0: " + cycle));
  EXPECT_THAT(DeadlocksInARing(5, LinkLayer::kInfiniBand),
              ElementsAre("credit deadlock: " + cycle));
  EXPECT_THAT(DeadlocksInARing(4, LinkLayer::kEthernet), IsEmpty());
}

TEST(SwitchFaults, AreRefusedWhereTheyDoNotFit) {
  const auto why = [](World& world, std::string_view script) {
    return std::string(world.Inject(script).message());
  };
  World ideal;
  EXPECT_THAT(why(ideal, "at 1us: pause-storm"), HasSubstr("needs a fabric of switches"));
  Bed bed("leaves=2", 2);
  EXPECT_THAT(why(bed.world, "at 1us: flush leaf0"), HasSubstr("is a switch, whose faults are"));
  EXPECT_THAT(why(bed.world, "on leaf0/spine1 packet 1: crash"), HasSubstr("is a link"));
  EXPECT_THAT(why(bed.world, "on leaf0 send 1: corrupt"), HasSubstr("are packet and cm"));
  EXPECT_THAT(why(bed.world, "at 1us: slow-receiver host0"), HasSubstr("expected a rate"));
}

TEST(SwitchFaults, ReadBackAsTheyWereWritten) {
  for (const Rule& rule :
       {At(1ms).SlowReceiver(1'234'567, 2ms, "a"), On("a").Send(1).SlowReceiver(2'500'000'000),
        At(0s).PauseStorm(), On("a/b").Packet(3).PfcOff(1us)})
    EXPECT_THAT(ParseScript(ToString(rule)).rules, ElementsAre(rule));
}

TEST(SwitchSettings, ReadAsPeopleTypeThem) {
  const SwitchConfig config = SwitchesOf(
      " Leaves = 4, "
      "buffer=1MB,pfc=3+4,,pmax=0.5%,cnp_interval=4us,g=1/16,uplink=400Gb/s,leaves=3\r\n");
  EXPECT_EQ(config.leaves, 3);
  EXPECT_EQ(config.buffer_bytes, 1 << 20);
  EXPECT_EQ(config.lossless_priorities, 0x18);
  EXPECT_EQ(config.pmax_per_million, 5000);
  EXPECT_EQ(config.dcqcn.cnp_interval, 4us);
  EXPECT_EQ(config.dcqcn.inverse_gain, 16);
  EXPECT_EQ(config.uplink_bits_per_second, 400'000'000'000);
}

TEST(SwitchSettings, NameWhatIsWrong) {
  for (const auto& [settings, words] :
       std::map<std::string, std::string>{{"leafs=2", "did you mean 'leaves'"},
                                          {"leaves", "after an '='"},
                                          {"leaves=0", "leaves must be from 1 to 256"},
                                          {"leaves=4294967297", "leaves must be from 1 to 256"},
                                          {"leaves=2,spines=0", "need a spine"},
                                          {"buffer=1", "buffer must be from 16k"},
                                          {"pfc=3,4", "pfc=3+4"},
                                          {"pfc=8", "priorities from 0 to 7"},
                                          {"kmax=200k", "kmin must be at most kmax"},
                                          {"pmax=2", "at most 100%"},
                                          {"uplink=10GB/s", "a rate in bits"},
                                          {"xoff=13M", "at most buffer"}})
    EXPECT_THAT(ParseSwitchSettings(settings).error, HasSubstr(words)) << settings;
  EXPECT_THAT(WhyInvalid({.switches = {"a"}, .links = {{"a", "b"}}}),
              HasSubstr("ends at no switch"));
  World world;
  EXPECT_FALSE(world.TryAddHost({.switch_name = "leaf0"}).ok());
  world.AddHost("a");
  EXPECT_EQ(world.UseSwitches({}).code(), absl::StatusCode::kFailedPrecondition);
}

}  // namespace
}  // namespace simverbs::sim
