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

HostView ViewOfNewHost(HostIndex index, HostConfig config) {
  HostView host;
  host.index = index;
  host.config = std::move(config);
  if (host.config.name.empty()) host.config.name = "host" + std::to_string(index);
  host.addresses = {DefaultIpv4(index), WithSuffix({0x20, 0x01, 0x0d, 0xb8}, index + 1)};
  for (const SocketAddress& address : host.config.addresses) {
    if (!HasAddress(host, address.ip)) host.addresses.push_back(address.ip);
  }

  const auto add_gid = [&](const Gid& gid, GidType type) {
    host.gids.push_back(
        {.index = static_cast<uint8_t>(host.gids.size()), .gid = gid, .type = type});
  };
  const Gid link_local = WithSuffix({0xfe, 0x80}, GuidOf(index));
  host.gids.reserve(host.addresses.size() + 1);
  if (!host.is_roce()) {
    host.lid = static_cast<uint16_t>(index + 1);
    add_gid(link_local, GidType::kInfiniBand);
    return host;
  }
  add_gid(link_local, GidType::kRoceV2);
  for (const Gid& address : host.addresses) add_gid(address, GidType::kRoceV2);
  return host;
}

}  // namespace

Host::Host(State& core, HostIndex index, HostConfig config)
    : HostView(ViewOfNewHost(index, std::move(config))),
      core(core),
      arbiter(*this, core.clock, Random(core.seed, Stream::kDoorbell, index)),
      psn_random(core.seed, Stream::kPsn, index),
      cm_random(core.seed, Stream::kCmDelay, index) {}

bool HasAddress(const HostView& host, const Gid& address) {
  return std::ranges::find(host.addresses, address) != host.addresses.end();
}

}  // namespace simverbs::sim
