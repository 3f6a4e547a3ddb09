// The list of devices, their contexts, and what a device says of itself.
#include <endian.h>

#include <cstring>

#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

// A locally administered OUI, which no vendor has.
constexpr uint32_t kVendorId = 0x020000;

Device* FindDevice(Guard& guard, const ibv_device* raw) {
  for (Device& device : guard->devices) {
    if (&device.raw == raw) return &device;
  }
  return nullptr;
}

ibv_device_attr AttributesOf(const sim::Host& host) {
  const DeviceLimits& limits = host.config.limits;
  ibv_device_attr attr{};
  std::snprintf(attr.fw_ver, sizeof attr.fw_ver, "%s", SIMVERBS_VERSION);
  attr.node_guid = attr.sys_image_guid = htobe64(host.guid);
  attr.max_mr_size = limits.max_region_bytes;
  attr.page_size_cap = ~uint64_t{0xfff};
  attr.vendor_id = kVendorId;
  attr.max_qp = static_cast<int>(limits.max_qp);
  attr.max_qp_wr = attr.max_srq_wr = static_cast<int>(limits.max_queue_depth);
  attr.device_cap_flags =
      IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
      IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE |
      IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  attr.max_sge = attr.max_sge_rd = attr.max_srq_sge = static_cast<int>(limits.max_sge);
  attr.max_cq = static_cast<int>(limits.max_cq);
  attr.max_cqe = static_cast<int>(limits.max_cq_entries);
  attr.max_mr = attr.max_mw = static_cast<int>(limits.max_regions);
  attr.max_pd = static_cast<int>(limits.max_pd);
  attr.max_ah = sim::HandleTable<sim::Address>::kCapacity;
  attr.max_qp_rd_atom = attr.max_qp_init_rd_atom = static_cast<int>(limits.max_reads);
  attr.max_res_rd_atom = attr.max_qp * attr.max_qp_rd_atom;
  attr.atomic_cap = IBV_ATOMIC_HCA;
  attr.max_srq = static_cast<int>(limits.max_srq);
  attr.max_pkeys = 1;
  attr.phys_port_cnt = 1;
  return attr;
}

int QueryDeviceEx(ibv_context* raw, const ibv_query_device_ex_input* /*input*/,
                  ibv_device_attr_ex* out, size_t bytes) {
  ibv_device_attr_ex attr{};
  if (const int error = ibv_query_device(raw, &attr.orig_attr)) return error;
  attr.device_cap_flags_ex = attr.orig_attr.device_cap_flags;
  attr.phys_port_cnt_ex = attr.orig_attr.phys_port_cnt;
  std::memset(out, 0, bytes);
  std::memcpy(out, &attr, std::min(bytes, sizeof attr));
  return 0;
}

}  // namespace

void SetUpDevice(Device& device, sim::Host& host) {
  device.host = &host;
  host.owner = &device;
  ibv_device& raw = device.raw;
  raw.node_type = IBV_NODE_CA;
  raw.transport_type = IBV_TRANSPORT_IB;
  const char* name = host.config.device.c_str();
  std::snprintf(raw.name, sizeof raw.name, "%s", name);
  std::snprintf(raw.dev_name, sizeof raw.dev_name, "%s", name);
  std::snprintf(raw.dev_path, sizeof raw.dev_path, "/sys/class/infiniband_verbs/%s", name);
  std::snprintf(raw.ibdev_path, sizeof raw.ibdev_path, "/sys/class/infiniband/%s", name);
}

ibv_context* OpenContext(Guard& guard, Device& device) {
  auto& context = guard->Make<Context>(nullptr);
  if (const int error = context.events.Open()) {
    guard->Retire(context);
    return Null(error);
  }
  context.host = device.host;
  device.contexts.push_back(&context);
  verbs_context& verbs = context.verbs;
  verbs.sz = sizeof verbs;
  verbs.context.device = &device.raw;
  // No command is ever written, but programs duplicate that descriptor too.
  verbs.context.cmd_fd = verbs.context.async_fd = context.events.fd();
  verbs.context.num_comp_vectors = 1;
  verbs.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  // The header answers EOPNOTSUPP for each extended call that is left null.
  verbs.query_device_ex = QueryDeviceEx;
  for (const auto add : {AddPortOperations, AddMemoryOperations, AddCqOperations, AddQpOperations,
                         AddPostOperations, AddDestroyOperations})
    add(verbs);
  return &verbs.context;
}

extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  Guard guard;
  auto** list = new ibv_device*[guard->devices.size() + 1]();
  int listed = 0;
  for (Device& device : guard->devices) {
    if (!device.host->removed) list[listed++] = &device.raw;
  }
  if (count != nullptr) *count = listed;
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }
const char* ibv_get_device_name(ibv_device* device) {
  return device != nullptr ? device->name : nullptr;
}

int ibv_get_device_index(ibv_device* raw) {
  Guard guard;
  const Device* device = FindDevice(guard, raw);
  return device != nullptr ? static_cast<int>(device->host->index) : -1;
}

__be64 ibv_get_device_guid(ibv_device* raw) {
  Guard guard;
  const Device* device = FindDevice(guard, raw);
  return device != nullptr ? htobe64(device->host->guid) : 0;
}

ibv_context* ibv_open_device(ibv_device* raw) {
  Guard guard;
  Device* device = FindDevice(guard, raw);
  return device != nullptr && !device->host->removed ? OpenContext(guard, *device) : Null(ENODEV);
}

int ibv_close_device(ibv_context* raw) {
  Guard guard;
  auto* context = guard->Find<Context>(raw);
  if (context == nullptr) return MinusOne(EINVAL);
  Device& device = DeviceOf(*context->host);
  if (raw == device.cm_context)
    return MinusOne(guard.core().Report(*device.host, sim::MisuseKind::kInUse,
                                        "the connection manager's own device context is closed",
                                        EBUSY));
  DestroyLeftovers(guard, *context);
  std::erase(device.contexts, context);
  context->events.Close();
  guard->Retire(*context);
  return 0;
}

int ibv_query_device(ibv_context* raw, ibv_device_attr* attr) {
  Guard guard;
  const auto* context = guard->Find<Context>(raw);
  if (context == nullptr) return Errno(EINVAL);
  *attr = AttributesOf(*context->host);
  return 0;
}

}  // extern "C"
}  // namespace simverbs::preload
