#include "sysfs.h"

#include <array>
#include <bit>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <utility>

#include "simverbs/core/port_counters.h"
#include "simverbs/text/format.h"

namespace simverbs::server {
namespace {

namespace fs = std::filesystem;

// A file that cannot be written is one that the process will not find, and it will say so. A reader
// sees the old content or the new.
void WriteFile(const fs::path& file, const std::string& content) {
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  const fs::path fresh = file.parent_path() / ".new";
  std::ofstream(fresh) << content << '\n';
  fs::rename(fresh, file, ignored);
}

void WriteFiles(const fs::path& folder,
                std::initializer_list<std::pair<const char*, std::string>> files) {
  for (const auto& [name, content] : files) WriteFile(folder / name, content);
}

void Link(const fs::path& target, const fs::path& link) {
  std::error_code ignored;
  fs::create_directories(link.parent_path(), ignored);
  fs::create_symlink(target, link, ignored);
}

// "fe80:0000:0000:0000:0200:00ff:fe00:0001".
std::string InGroups(std::span<const uint8_t> bytes) {
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 2)
    text += Format(i == 0 ? "%02x%02x" : ":%02x%02x", bytes[i], bytes[i + 1]);
  return text;
}

fs::path DeviceFolder(const fs::path& root, const Client& client, const sim::HostView& host) {
  return root / "sys/class/infiniband" / client.DeviceOf(host);
}
std::string VerbsName(const sim::HostView& host) { return "uverbs" + std::to_string(host.index); }

void WriteCommon(const fs::path& root, bool with_real_interfaces) {
  WriteFile(root / "sys/class/infiniband_verbs/abi_version", "6");
  WriteFiles(root / "sys/class/misc/rdma_cm", {{"abi_version", "4"}, {"dev", "10:58"}});
  Link("/dev/null", root / "dev/infiniband/rdma_cm");
  std::error_code ignored;
  fs::create_directories(root / "sys/class/infiniband", ignored);
  for (const fs::directory_entry& real : fs::directory_iterator("/sys/class/net", ignored)) {
    const fs::path name = real.path().filename();
    if (with_real_interfaces || name == "lo")
      Link(fs::canonical(real.path(), ignored), root / "sys/class/net" / name);
  }
}

void WritePort(const fs::path& port, const sim::HostView& host) {
  WriteFiles(port, {{"link_layer", host.is_roce() ? "Ethernet" : "InfiniBand"},
                    {"rate", "100 Gb/sec (4X EDR)"},
                    {"lid", Format("0x%x", host.lid)},
                    {"sm_lid", host.is_roce() ? "0x0" : "0x1"},
                    {"sm_sl", "0"},
                    {"lid_mask_count", "0"},
                    {"cap_mask", "0x00010000"},
                    {"pkeys/0", "0xffff"}});
}

void WriteGids(const fs::path& root, const Client& client, const sim::HostView& host) {
  const fs::path port = DeviceFolder(root, client, host) / "ports/1";
  for (uint32_t index = 0; index < wire::kGidTableEntries; ++index) {
    const std::string name = std::to_string(index);
    const GidEntry* entry = sim::GidAt(host.gids, index);
    WriteFile(port / "gids" / name, InGroups(entry != nullptr ? entry->gid : Gid{}));
    if (entry == nullptr) {
      std::error_code ignored;
      fs::remove(port / "gid_attrs/types" / name, ignored);
      fs::remove(port / "gid_attrs/ndevs" / name, ignored);
      continue;
    }
    WriteFile(port / "gid_attrs/types" / name,
              entry->type == GidType::kRoceV2 ? "RoCE v2" : "IB/RoCE v1");
    if (host.is_roce()) WriteFile(port / "gid_attrs/ndevs" / name, client.InterfaceOf(host));
  }
}

void WriteDevice(const fs::path& root, const Client& client, const sim::HostView& host) {
  const fs::path device = DeviceFolder(root, client, host);
  const std::string guid =
      InGroups(std::bit_cast<std::array<uint8_t, 8>>(htobe64(sim::GuidOf(host.index))));
  WriteFiles(device, {{"node_type", host.nic.iwarp ? "4: RNIC" : "1: CA"},
                      {"node_guid", guid},
                      {"sys_image_guid", guid},
                      {"node_desc", host.config.name + " " + client.DeviceOf(host)},
                      {"fw_ver", SIMVERBS_VERSION},
                      {"hca_type", "simverbs"},
                      {"board_id", "simverbs-" + std::string(host.nic.name)},
                      {"device/numa_node", "-1"}});
  WritePort(device / "ports/1", host);

  const fs::path interface = root / "sys/class/net" / client.InterfaceOf(host);
  WriteFiles(interface, {{"ifindex", std::to_string(InterfaceIndexOf(host))},
                         {"address", Format("02:00:00:00:00:%02x", host.index + 1)},
                         {"mtu", std::to_string(wire::InterfaceMtu(host.config.mtu_bytes))},
                         {"type", host.is_roce() ? "1" : "32"},
                         {"speed", "100000"},
                         {"dev_id", "0x0"},
                         {"dev_port", "0"}});
  std::error_code ignored;
  fs::create_directories(device / "device/net" / client.InterfaceOf(host), ignored);
  fs::create_directories(device / "device/infiniband" / client.DeviceOf(host), ignored);
  Link(device / "device", interface / "device");

  WriteFiles(root / "sys/class/infiniband_verbs" / VerbsName(host),
             {{"ibdev", client.DeviceOf(host)},
              {"abi_version", "1"},
              {"dev", Format("231:%u", 192 + host.index)}});
  Link("/dev/null", root / "dev/infiniband" / VerbsName(host));
}

void WriteState(const fs::path& root, const Client& client, const sim::HostView& host) {
  const bool up = host.links_down == 0;
  const fs::path port = DeviceFolder(root, client, host) / "ports/1";
  WriteFiles(port, {{"state", up ? "4: ACTIVE" : "1: DOWN"},
                    {"phys_state", up ? "5: LinkUp" : "3: Disabled"}});
  for (const auto& [name, value] : StandardCounters(host.counters))
    WriteFile(port / "counters" / name, std::to_string(value));
  for (const auto& [name, value] : HardwareCounters(host.counters))
    WriteFile(port / "hw_counters" / name, std::to_string(value));
  WriteFiles(root / "sys/class/net" / client.InterfaceOf(host),
             {{"operstate", up ? "up" : "down"}, {"carrier", up ? "1" : "0"}});
}

void RemoveDevice(const fs::path& root, const Client& client, const sim::HostView& host) {
  std::error_code ignored;
  fs::remove_all(DeviceFolder(root, client, host), ignored);
  fs::remove_all(root / "sys/class/infiniband_verbs" / VerbsName(host), ignored);
  fs::remove(root / "dev/infiniband" / VerbsName(host), ignored);
}

}  // namespace

std::string Sysfs::Prepare(const Client& client) {
  const sim::HostIndex view = client.host;
  const bool all = view == sim::kNoHost;
  const fs::path root = fs::path(folder_) / (all ? "all" : core_.host(view).config.name);
  if (!shown_.contains({view, all ? 0 : view})) WriteCommon(root, all);
  for (sim::HostIndex index = 0; index < core_.host_count(); ++index) {
    if (!all && index != view) continue;
    const sim::HostView& host = core_.host(index);
    const Shown now{host.counters.packets_sent + host.counters.packets_received +
                        host.counters.drops + host.counters.timeouts,
                    host.gid_changes, host.links_down != 0, host.removed};
    const auto [shown, is_new] = shown_.try_emplace({view, index}, now);
    if (is_new) WriteDevice(root, client, host);
    if (!is_new && shown->second == now) continue;
    if (is_new || shown->second.gid_changes != now.gid_changes) WriteGids(root, client, host);
    shown->second = now;
    if (host.removed) {
      RemoveDevice(root, client, host);
    } else {
      WriteState(root, client, host);
    }
  }
  return root;
}

}  // namespace simverbs::server
