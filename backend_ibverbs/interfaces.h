// The network interfaces of this network namespace, as they were when the object was made.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "simverbs/address.h"

namespace simverbs::ibverbs {

class Interfaces {
 public:
  Interfaces();

  // Empty if none has the address.
  std::string With(const Gid& address) const;
  // The name of interface `index`, if `gid` comes from one of its addresses. A device lists the
  // GIDs of every namespace, and each namespace has indexes of its own.
  std::string OwnerOf(const Gid& gid, uint32_t index) const;
  // Another interface that is up on the IPv4 subnet of `address`; empty if there is none.
  std::string OtherOnSubnetOf(const Gid& address) const;

 private:
  struct IpAddress {
    std::string interface;
    Gid ip{};
    Gid mask{};
    bool up = false;
  };

  struct Link {
    std::string name;
    uint32_t index = 0;
    std::array<uint8_t, 6> mac{};
  };

  std::vector<IpAddress> addresses_;
  std::vector<Link> links_;
};

}  // namespace simverbs::ibverbs
