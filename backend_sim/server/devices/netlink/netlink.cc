#include "devices/netlink/netlink.h"

#include <cerrno>
#include <optional>
#include <vector>

#include "devices/netlink/message.h"

namespace simverbs::server {

std::vector<const sim::DeviceView*> NetlinkScope::devices() const {
  std::vector<const sim::DeviceView*> seen;
  for (sim::DeviceIndex index = 0; index < core.device_count(); ++index) {
    if (client.Sees(index)) seen.push_back(&core.device(index));
  }
  return seen;
}

AnswerTo<channel::Netlink> AnswerNetlink(const NetlinkScope& scope, const channel::Netlink& call) {
  const std::optional<NetlinkRequest> request = NetlinkRequest::Parse(call.request);
  if (!request) return {EINVAL};
  if (call.protocol == NETLINK_ROUTE) return {0, AnswerRoute(scope, *request)};
  if (call.protocol == NETLINK_RDMA) return {0, AnswerRdma(scope, *request)};
  return {EINVAL};
}

}  // namespace simverbs::server
