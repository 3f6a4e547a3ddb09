#include "simverbs/core/topology.h"

#include <algorithm>
#include <string>

#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::sim {

Topology::Topology(const SwitchConfig& config) : switches(config.switches) {
  if (!switches.empty()) {
    leaves = static_cast<uint32_t>(switches.size());
    for (const SwitchLink& link : config.links) {
      links.push_back({*SwitchNamed(link.from), *SwitchNamed(link.to),
                       link.bits_per_second.value_or(config.uplink_bits_per_second)});
    }
    return;
  }
  leaves = config.leaves;
  const uint32_t spines = config.spines.value_or(leaves > 1 ? 2 : 0);
  for (uint32_t leaf = 0; leaf < leaves; ++leaf) {
    switches.push_back("leaf" + std::to_string(leaf));
    for (uint32_t spine = 0; spine < spines; ++spine)
      links.push_back({leaf, leaves + spine, config.uplink_bits_per_second});
  }
  for (uint32_t spine = 0; spine < spines; ++spine)
    switches.push_back("spine" + std::to_string(spine));
}

std::optional<uint32_t> Topology::SwitchNamed(std::string_view name) const {
  const auto found = std::ranges::find(switches, Lower(name), Lower);
  if (found == switches.end()) return std::nullopt;
  return static_cast<uint32_t>(found - switches.begin());
}

std::optional<Part> Topology::PartNamed(std::string_view name) const {
  const size_t slash = name.find('/');
  const std::optional<uint32_t> one = SwitchNamed(name.substr(0, slash));
  if (!one) return std::nullopt;
  if (slash == std::string_view::npos) return Part{Part::Kind::kSwitch, *one};
  const std::optional<uint32_t> other = SwitchNamed(name.substr(slash + 1));
  const auto link = std::ranges::find_if(links, [&](const Link& each) {
    return (each.from == one && each.to == other) || (each.from == other && each.to == one);
  });
  if (link == links.end()) return std::nullopt;
  return Part{Part::Kind::kLink, static_cast<uint32_t>(link - links.begin())};
}

std::string Topology::NameOf(Part part) const {
  if (part.kind == Part::Kind::kSwitch) return switches[part.index];
  return switches[links[part.index].from] + "/" + switches[links[part.index].to];
}

std::vector<std::string> Topology::Names() const {
  std::vector<std::string> names = switches;
  for (uint32_t link = 0; link < links.size(); ++link)
    names.push_back(NameOf({Part::Kind::kLink, link}));
  return names;
}

std::string SpreadHosts(SwitchConfig& config, uint32_t hosts) {
  const uint32_t needed = (hosts + config.leaves - 1) / config.leaves;
  if (!config.hosts_per_leaf) config.hosts_per_leaf = needed;
  if (*config.hosts_per_leaf >= needed) return "";
  return Format("leaves=%u with hosts=%u on each has no room for %u hosts", config.leaves,
                *config.hosts_per_leaf, hosts);
}

}  // namespace simverbs::sim
