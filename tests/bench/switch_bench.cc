// Loads a fabric of switches for so long, and prints how many hops its packets made.
//
//   switch_bench incast MICROSECONDS          two hosts write to one at 40 Gb/s, with DCQCN
//   switch_bench HOSTS MICROSECONDS           each host writes to one on the next leaf
#include <cstdio>
#include <string>

#include "testbed.h"

int main(int argc, char** argv) {
  using namespace simverbs;
  if (argc != 3) return 2;
  const bool is_incast = std::string(argv[1]) == "incast";
  const auto hosts = static_cast<uint32_t>(is_incast ? 3 : std::stoul(argv[1]));
  constexpr uint32_t kHostsPerLeaf = 8;
  Testbed bed(is_incast ? sim::ParseSwitchSettings("kmin=5k,kmax=200k,pmax=1%").config
                        : sim::SwitchConfig{.leaves = hosts / kHostsPerLeaf,
                                            .spines = 4,
                                            .hosts_per_leaf = kHostsPerLeaf,
                                            .uplink_bits_per_second = 400'000'000'000});
  for (uint32_t i = 0; i < hosts; ++i) bed.AddHost({.bits_per_second = 40'000'000'000});
  for (uint32_t i = is_incast ? 1 : 0; i < hosts; ++i)
    bed.Start(bed.hosts[i], bed.hosts[is_incast ? 0 : (i + kHostsPerLeaf) % hosts],
              {.mtu_bytes = 1024});
  bed.Run(std::chrono::microseconds(std::stoul(argv[2])));

  uint64_t hops = 0;
  for (const Node& host : bed.hosts) hops += bed.world.CountersOf(*host.backend).packets_sent;
  for (const sim::SwitchPortStatus& port : bed.world.SwitchPorts()) hops += port.packets_sent;
  std::puts(std::to_string(hops).c_str());
  return 0;
}
