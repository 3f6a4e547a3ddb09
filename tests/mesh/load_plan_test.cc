#include "load_plan.h"

#include <gtest/gtest.h>

#include <set>
#include <string>
#include <vector>

namespace simverbs::mesh {
namespace {

// Each letter is a node's switch.
Cluster ClusterOn(const std::string& switches) {
  HostsFile hosts;
  for (const char letter : switches) {
    const std::string number = std::to_string(hosts.lines.size() + 1);
    hosts.lines.push_back({.name = "n" + number,
                           .rails = {"10.0.0." + number},
                           .switches = {std::string(1, letter)}});
  }
  const auto resolve = [](const std::string& word, Nic /*nic*/) {
    return SocketAddress::Parse(word);
  };
  return Cluster::Make(hosts, /*cross_rail=*/false, resolve).value();
}

TEST(LoadPlan, BothPermutationsLeaveEachSwitchAndHaveDifferentTargets) {
  for (const std::string switches :
       {"aabb", "aaaabbbb", "aabbbbcc", "abcbcb", "aabbcc", "aabbc", "aaabbbccc", "aaaabbccdd"}) {
    SCOPED_TRACE(switches);
    const Cluster cluster = ClusterOn(switches);
    std::set<uint32_t> first_targets;
    std::set<uint32_t> second_targets;
    for (uint32_t node = 0; node < switches.size(); ++node) {
      const std::vector<LoadStep> steps = PlanLoad(cluster, {.has_permutation = true}, {node, 0});
      ASSERT_EQ(steps.size(), 3U);  // The first is the local one.
      const uint32_t first = steps[1].to.value_or(node);
      const uint32_t second = steps[2].to.value_or(node);
      EXPECT_NE(first, second);
      EXPECT_NE(switches[first], switches[node]);
      EXPECT_NE(switches[second], switches[node]);
      first_targets.insert(first);
      second_targets.insert(second);
    }
    EXPECT_EQ(first_targets.size(), switches.size());
    EXPECT_EQ(second_targets.size(), switches.size());
  }
}

}  // namespace
}  // namespace simverbs::mesh
