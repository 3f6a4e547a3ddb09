#include "devices/netlink/message.h"

#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "simverbs/channel/calls.h"

namespace simverbs::server {

std::optional<NetlinkRequest> NetlinkRequest::Parse(std::string_view bytes) {
  if (bytes.size() < sizeof(nlmsghdr) || bytes.size() > channel::Netlink::kLongestRequest)
    return std::nullopt;
  NetlinkRequest request;
  request.words_.resize(bytes.size() / sizeof(uint32_t) + 1);
  std::memcpy(request.words_.data(), bytes.data(), bytes.size());
  const size_t length = request.header()->nlmsg_len;
  if (length < sizeof(nlmsghdr) || length > bytes.size()) return std::nullopt;
  return request;
}

std::optional<std::string_view> NetlinkRequest::Attribute(size_t fixed_bytes, uint16_t type) const {
  const int fixed = static_cast<int>(fixed_bytes);
  if (static_cast<size_t>(nlmsg_datalen(header())) < NLMSG_ALIGN(fixed_bytes)) return std::nullopt;
  const nlattr* found =
      nla_find(nlmsg_attrdata(header(), fixed), nlmsg_attrlen(header(), fixed), type);
  if (found == nullptr) return std::nullopt;
  return std::string_view(static_cast<const char*>(nla_data(found)), nla_len(found));
}

std::optional<uint32_t> NetlinkRequest::Number(size_t fixed_bytes, uint16_t type) const {
  const std::optional<std::string_view> bytes = Attribute(fixed_bytes, type);
  uint32_t number = 0;
  if (!bytes || bytes->size() != sizeof number) return std::nullopt;
  std::memcpy(&number, bytes->data(), sizeof number);
  return number;
}

std::optional<std::string> NetlinkRequest::Text(size_t fixed_bytes, uint16_t type) const {
  const std::optional<std::string_view> bytes = Attribute(fixed_bytes, type);
  if (!bytes) return std::nullopt;
  return std::string(bytes->substr(0, bytes->find('\0')));
}

NetlinkMessage::NetlinkMessage(uint16_t type) : message_(nlmsg_alloc_simple(type, 0), nlmsg_free) {}

void NetlinkMessage::PutText(uint16_t type, const std::string& text) {
  PutBytes(type, text.c_str(), text.size() + 1);
}

void NetlinkMessage::PutBytes(uint16_t type, const void* bytes, size_t size) {
  nla_put(message_.get(), type, static_cast<int>(size), bytes);
}

std::string NetlinkMessage::bytes() const {
  const nlmsghdr* header = nlmsg_hdr(message_.get());
  return {reinterpret_cast<const char*>(header), header->nlmsg_len};
}

}  // namespace simverbs::server
