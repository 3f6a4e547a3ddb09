// A device's one port, and its GID and P_Key tables.
#include <cstring>
#include <vector>

#include "simverbs/ibv_structs/convert.h"
#include "verbs/entry_points.h"

#undef ibv_query_port

namespace simverbs::preload {
namespace {

// Null unless the context is open, and has that port.
const Context* FindPort(Session& session, ibv_context* raw, uint32_t port) {
  const Context* context = FindContext(session, raw);
  return port == 1 ? context : nullptr;
}

int QueryPortEx(ibv_context* raw, uint8_t port, ibv_port_attr* out, size_t bytes) {
  Session session;
  const Context* context = FindPort(session, raw, port);
  if (context == nullptr) return Errno(EINVAL);
  const auto queried = session.AskQuietly(channel::QueryPort{context->handle});
  if (queried.error != 0) return Errno(queried.error);
  const PortInfo& info = queried.value;
  const bool roce = info.link_layer == LinkLayer::kEthernet;
  ibv_port_attr attr{};
  attr.state = static_cast<ibv_port_state>(info.state);
  attr.max_mtu = IBV_MTU_4096;
  attr.active_mtu = ibverbs::MtuCode(info.mtu_bytes);
  attr.gid_tbl_len = channel::kGidTableEntries;
  attr.port_cap_flags = IBV_PORT_CM_SUP | (roce ? IBV_PORT_IP_BASED_GIDS : 0);
  attr.max_msg_sz = info.max_message_bytes;
  attr.qkey_viol_cntr = info.qkey_violations;
  attr.pkey_tbl_len = 1;
  attr.lid = info.lid;
  attr.sm_lid = roce ? 0 : 1;
  attr.max_vl_num = 1;
  attr.active_width = 2;                                       // Four lanes
  attr.active_speed = 32;                                      // of 25 Gb/s.
  attr.phys_state = info.state == PortState::kActive ? 5 : 3;  // LinkUp or Disabled.
  attr.link_layer = static_cast<uint8_t>(info.link_layer);
  attr.flags = roce && !NicOf(raw).iwarp ? IBV_QPF_GRH_REQUIRED : 0;
  std::memset(out, 0, bytes);
  std::memcpy(out, &attr, std::min(bytes, sizeof attr));
  return 0;
}

// ENODATA for an empty entry, which is then all zeros.
int QueryGid(ibv_context* raw, uint32_t port, uint32_t index, ibv_gid_entry& entry) {
  Session session;
  const Context* context = FindPort(session, raw, port);
  if (context == nullptr || index >= channel::kGidTableEntries) return EINVAL;
  const channel::DeviceDescription& device = DeviceOf(raw);
  const std::vector<GidEntry> table = session.AskQuietly(channel::QueryGids{context->handle}).value;
  const GidEntry* found = sim::GidAt(table, index);
  entry = {};
  if (found == nullptr) return ENODATA;
  std::ranges::copy(found->gid, entry.gid.raw);
  entry.gid_index = index;
  entry.port_num = port;
  entry.gid_type = static_cast<uint32_t>(found->type);
  if (device.link_layer == LinkLayer::kEthernet) entry.ndev_ifindex = device.interface_index;
  return 0;
}

}  // namespace

void AddPortOperations(verbs_context& verbs) { verbs.query_port = QueryPortEx; }

extern "C" {

// Programs built against old headers call this, with the struct as it was then.
int ibv_query_port(ibv_context* raw, uint8_t port, _compat_ibv_port_attr* attr) {
  return QueryPortEx(raw, port, reinterpret_cast<ibv_port_attr*>(attr),
                     offsetof(ibv_port_attr, port_cap_flags2));
}

int ibv_query_gid(ibv_context* raw, uint8_t port, int index, ibv_gid* gid) {
  ibv_gid_entry entry{};
  if (QueryGid(raw, port, static_cast<uint32_t>(index), entry) == EINVAL) return MinusOne(EINVAL);
  *gid = entry.gid;
  return 0;
}

// Private to rdma-core, whose own tools call it. 1 is RoCE v2, and 0 anything else.
int ibv_query_gid_type(ibv_context* raw, uint8_t port, unsigned index, int* type) {
  ibv_gid_entry entry{};
  if (QueryGid(raw, port, index, entry) == EINVAL) return MinusOne(EINVAL);
  *type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
  return 0;
}

int _ibv_query_gid_ex(ibv_context* raw, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                      uint32_t flags, size_t entry_bytes) {
  return Errno(flags != 0 || entry_bytes < sizeof *entry ? EINVAL
                                                         : QueryGid(raw, port, index, *entry));
}

ssize_t _ibv_query_gid_table(ibv_context* raw, ibv_gid_entry* entries, size_t room, uint32_t flags,
                             size_t entry_bytes) {
  size_t count = 0;
  for (uint32_t index = 0; index < channel::kGidTableEntries; ++index) {
    ibv_gid_entry entry{};
    const int error = _ibv_query_gid_ex(raw, 1, index, &entry, flags, entry_bytes);
    if (error == ENODATA) continue;
    if (error != 0 || count == room) return -Errno(EINVAL);
    std::memcpy(reinterpret_cast<char*>(entries) + count++ * entry_bytes, &entry, sizeof entry);
  }
  return static_cast<ssize_t>(count);
}

int ibv_query_pkey(ibv_context* raw, uint8_t port, int index, __be16* pkey) {
  Session session;
  if (FindPort(session, raw, port) == nullptr || index != 0) return MinusOne(EINVAL);
  *pkey = sim::kDefaultPkey;
  return 0;
}

int ibv_get_pkey_index(ibv_context* raw, uint8_t port, __be16 pkey) {
  Session session;
  if (FindPort(session, raw, port) == nullptr) return MinusOne(EINVAL);
  return MinusOne(pkey == sim::kDefaultPkey ? 0 : ENOENT);
}

}  // extern "C"
}  // namespace simverbs::preload
