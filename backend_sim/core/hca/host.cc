#include "hca/host.h"

#include <algorithm>
#include <string>
#include <utility>

#include "state.h"

namespace simverbs::sim {
namespace {

Gid WithSuffix(Gid gid, uint64_t suffix) {
  for (size_t i = 0; i < 8; ++i) gid[15 - i] |= static_cast<uint8_t>(suffix >> (8 * i));
  return gid;
}

// In 192.0.2.0/24 while that lasts, and then in 198.18.0.0/15.
Gid DefaultIpv4(HostIndex index) {
  constexpr uint32_t kInFirstSubnet = 254;
  constexpr uint64_t kMapped = 0xffff'0000'0000;
  return WithSuffix({}, kMapped + (index < kInFirstSubnet ? 0xc000'0201 : 0xc612'0001) + index);
}

// What the config leaves at its default comes from the profile.
void TakeLimitsFrom(const NicProfile& nic, HostConfig& config) {
  const HostConfig defaults;
  const auto take = [&](auto limit) {
    if (config.limits.*limit == defaults.limits.*limit) config.limits.*limit = nic.limits.*limit;
  };
  using L = DeviceLimits;
  for (const auto limit :
       {&L::max_queue_depth, &L::max_sge, &L::max_cq_entries, &L::max_reads, &L::max_srq})
    take(limit);
  for (const auto feature : {&L::atomics, &L::windows_type1, &L::windows_type2}) take(feature);
  if (config.max_inline_bytes == defaults.max_inline_bytes)
    config.max_inline_bytes = nic.max_inline_bytes;
  if (config.max_message_bytes == defaults.max_message_bytes)
    config.max_message_bytes = nic.max_message_bytes;
  if (nic.iwarp) config.link_layer = LinkLayer::kEthernet;
}

std::vector<GidEntry> SourceGidsOf(const HostView& host) {
  const Gid link_local = WithSuffix({0xfe, 0x80}, GuidOf(host.index));
  if (!host.is_roce()) return {{.gid = link_local, .type = GidType::kInfiniBand}};
  std::vector<GidEntry> gids;
  gids.reserve(host.addresses.size() + 1);
  for (size_t i = 0; i <= host.addresses.size(); ++i) {
    const Gid& gid = i == 0 ? link_local : host.addresses[i - 1];
    if (host.nic.roce_v1)
      gids.push_back({static_cast<uint8_t>(gids.size()), gid, GidType::kRoceV1});
    gids.push_back({static_cast<uint8_t>(gids.size()), gid, GidType::kRoceV2});
  }
  return gids;
}

// An iWARP port shows one GID, which is its MAC address.
GidEntry MacGidOf(HostIndex index) {
  const uint32_t number = index + 1;
  return {.gid = {2, 0, 0, 0, static_cast<uint8_t>(number >> 8), static_cast<uint8_t>(number)},
          .type = GidType::kInfiniBand};
}

HostView ViewOfNewHost(HostIndex index, HostConfig config) {
  HostView host;
  host.index = index;
  host.config = std::move(config);
  host.nic = ProfileOf(host.config.nic);
  TakeLimitsFrom(host.nic, host.config);
  if (host.config.name.empty()) host.config.name = "host" + std::to_string(index);
  host.addresses = {DefaultIpv4(index), WithSuffix({0x20, 0x01, 0x0d, 0xb8}, index + 1)};
  for (const SocketAddress& address : host.config.addresses) {
    if (!HasAddress(host, address.ip)) host.addresses.push_back(address.ip);
  }

  if (!host.is_roce()) host.lid = static_cast<uint16_t>(index + 1);
  return host;
}

}  // namespace

Host::Host(State& core, HostIndex index, HostConfig config)
    : HostView(ViewOfNewHost(index, std::move(config))),
      core(core),
      arbiter(*this, core.clock, Random(core.seed, Stream::kDoorbell, index)),
      psn_random(core.seed, Stream::kPsn, index),
      cm_random(core.seed, Stream::kCmDelay, index) {
  source_gids = SourceGidsOf(*this);
  gids = nic.iwarp ? std::vector{MacGidOf(index)} : source_gids;
}

bool HasAddress(const HostView& host, const Gid& address) {
  return std::ranges::find(host.addresses, address) != host.addresses.end();
}

}  // namespace simverbs::sim
