// Netlink, as a process on the simulated hosts sees it: their interfaces, addresses, routes and
// neighbours, and their RDMA devices. Nothing can be changed through it. The Kernel's thread uses
// it.
#pragma once

#include <map>
#include <vector>

#include "client.h"

namespace simverbs::server {

// Who asks, and about what.
struct NetlinkScope {
  // Those of the hosts that the process is on.
  std::vector<const sim::DeviceView*> devices() const;

  const sim::Core& core;
  const Client& client;
  const std::map<sim::ProcessHandle, Client*>& processes;
};

// EINVAL for a request that is not one whole message.
AnswerTo<channel::Netlink> AnswerNetlink(const NetlinkScope& scope, const channel::Netlink& call);

class NetlinkRequest;
// route.cc and rdma.cc.
channel::Netlink::Reply AnswerRoute(const NetlinkScope& scope, const NetlinkRequest& request);
channel::Netlink::Reply AnswerRdma(const NetlinkScope& scope, const NetlinkRequest& request);

}  // namespace simverbs::server
