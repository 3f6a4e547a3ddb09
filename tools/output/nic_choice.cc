#include "simverbs/output/nic_choice.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/text/words.h"

namespace simverbs::tools {

std::string NicChoice::Add(std::string_view text, const std::vector<std::string>& hosts) {
  if (const size_t comma = text.find(','); comma != std::string_view::npos) {
    const std::string wrong = Add(text.substr(0, comma), hosts);
    return wrong.empty() ? Add(text.substr(comma + 1), hosts) : wrong;
  }
  const size_t split = text.find_first_of("=:");
  const std::string_view name = split == std::string_view::npos ? text : text.substr(split + 1);
  const std::optional<sim::Nic> nic = sim::NicNamed(name);
  if (!nic) {
    std::vector<std::string_view> names;
    for (const sim::Nic each : sim::kAllNics) names.push_back(Name(each));
    return UnknownWord("NIC", name, names);
  }
  if (split == std::string_view::npos) {
    for_all_ = *nic;
    return "";
  }
  const std::string host = Lower(text.substr(0, split));
  if (std::ranges::count(hosts, host) == 0)
    return UnknownWord("host", host, std::vector<std::string_view>(hosts.begin(), hosts.end()));
  by_host_[host] = *nic;
  return "";
}

sim::Nic NicChoice::For(const std::string& host) const {
  const auto own = by_host_.find(host);
  return own != by_host_.end() ? own->second : for_all_;
}

std::string WhyNotWith(const std::vector<sim::Nic>& nics, LinkLayer link, bool captures) {
  for (const sim::Nic nic : nics) {
    const bool has_infiniband = nic == sim::Nic::kGeneric || nic == sim::Nic::kMlx5;
    if (link == LinkLayer::kInfiniBand && !has_infiniband)
      return "the " + std::string(Name(nic)) + " profile has no InfiniBand port";
    if (captures && nic == sim::Nic::kIwarp)
      return "--pcap writes RoCE frames, and the iwarp profile does not model TCP";
  }
  return "";
}

}  // namespace simverbs::tools
