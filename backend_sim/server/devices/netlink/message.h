// Netlink messages, read and written with libnl, which libibverbs uses too. A request is not
// trusted.
#pragma once

#include <linux/netlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace simverbs::server {

class NetlinkRequest {
 public:
  // Nothing unless `bytes` start with a whole message.
  static std::optional<NetlinkRequest> Parse(std::string_view bytes);

  uint16_t type() const { return header()->nlmsg_type; }
  bool is_dump() const { return (header()->nlmsg_flags & NLM_F_DUMP) != 0; }

  // The struct that opens the payload. Old programs send only its first byte, and the rest is 0.
  template <typename Fixed>
  Fixed fixed() const {
    Fixed value{};
    std::memcpy(&value, nlmsg_data(header()),
                std::min<size_t>(sizeof value, nlmsg_datalen(header())));
    return value;
  }

  // Among the attributes that follow `fixed_bytes` of the payload.
  std::optional<std::string_view> Attribute(size_t fixed_bytes, uint16_t type) const;
  std::optional<uint32_t> Number(size_t fixed_bytes, uint16_t type) const;
  std::optional<std::string> Text(size_t fixed_bytes, uint16_t type) const;

 private:
  const nlmsghdr* header() const { return reinterpret_cast<const nlmsghdr*>(words_.data()); }

  std::vector<uint32_t> words_;
};

class NetlinkMessage {
 public:
  explicit NetlinkMessage(uint16_t type);

  // First, where the type has such a struct.
  template <typename Fixed>
  void PutFixed(const Fixed& fixed) {
    std::memcpy(nlmsg_reserve(message_.get(), sizeof fixed, NLMSG_ALIGNTO), &fixed, sizeof fixed);
  }

  // An attribute has the size of `value`'s type.
  template <typename Value>
  void Put(uint16_t type, const Value& value) {
    PutBytes(type, &value, sizeof value);
  }
  void PutText(uint16_t type, const std::string& text);
  void PutBytes(uint16_t type, const void* bytes, size_t size);

  // An attribute that holds those which `fill` puts.
  template <typename Fill>
  void PutNested(uint16_t type, Fill fill) {
    nlattr* nest = nla_nest_start(message_.get(), type);
    // NETLINK_RDMA is older than NLA_F_NESTED, and iproute2 does not expect it there.
    nest->nla_type = type;
    fill();
    nla_nest_end_keep_empty(message_.get(), nest);
  }

  std::string bytes() const;

 private:
  // It has room for a page, which is far more than any of our messages takes.
  std::unique_ptr<nl_msg, void (*)(nl_msg*)> message_;
};

}  // namespace simverbs::server
