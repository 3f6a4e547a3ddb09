#include "devices/sysfs.h"

#include <array>
#include <bit>
#include <cinttypes>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "public_files.h"
#include "simverbs/channel/simulated_paths.h"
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

// Under sys. UCX and NCCL tell a host's devices apart by their PCI addresses. These are in a domain
// of their own, so that none is taken for a device of the real machine. Each rail is behind a
// bridge, which it shares with its GPUs.
fs::path PciFolder(const sim::DeviceView& device) {
  return Format("devices/pci5100:00/5100:00:%02x.0/5100:%02x:00.0", device.rail + 1,
                device.index + 1);
}

// A link to the device's folder under PciFolder.
fs::path DeviceFolder(const fs::path& root, const Client& client, const sim::DeviceView& device) {
  return root / "sys/class/infiniband" / client.DeviceNameOf(device);
}

std::string VerbsName(const sim::DeviceView& device) {
  return "uverbs" + std::to_string(device.index);
}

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
  for (const fs::directory_entry& real : fs::directory_iterator("/sys/bus/pci/devices", ignored))
    Link(fs::canonical(real.path(), ignored), root / real.path().relative_path());
}

// They are the same in every run.
void WriteIdentity(const fs::path& root, const sim::NodeView& node) {
  const sim::NodeIndex host = node.index;
  const std::string& name = node.name;
  const std::string machine_id = Format("73696d7665724273b0000000%08x", host + 1);
  WriteFiles(root, {{"proc/sys/kernel/random/boot_id",
                     Format("73696d76-6572-4273-a000-%08x%04x", node.reboots, host + 1)},
                    {"proc/sys/kernel/hostname", name},
                    {"etc/hostname", name},
                    {"etc/machine-id", machine_id},
                    {"var/lib/dbus/machine-id", machine_id}});
}

void WritePort(const fs::path& port, const sim::DeviceView& device) {
  WriteFiles(port, {{"link_layer", device.is_roce() ? "Ethernet" : "InfiniBand"},
                    {"rate", "100 Gb/sec (4X EDR)"},
                    {"lid", Format("0x%x", device.port.lid)},
                    {"sm_lid", device.is_roce() ? "0x0" : "0x1"},
                    {"sm_sl", "0"},
                    {"lid_mask_count", "0"},
                    {"cap_mask", "0x00010000"},
                    {"pkeys/0", "0xffff"}});
}

void WriteGids(const fs::path& root, const Client& client, const sim::DeviceView& device) {
  const fs::path port = DeviceFolder(root, client, device) / "ports/1";
  for (uint32_t index = 0; index < channel::kGidTableEntries; ++index) {
    const std::string name = std::to_string(index);
    const GidEntry* entry = sim::GidAt(device.port.gids, index);
    WriteFile(port / "gids" / name, InGroups(entry != nullptr ? entry->gid : Gid{}));
    if (entry == nullptr) {
      std::error_code ignored;
      fs::remove(port / "gid_attrs/types" / name, ignored);
      fs::remove(port / "gid_attrs/ndevs" / name, ignored);
      continue;
    }
    WriteFile(port / "gid_attrs/types" / name,
              entry->type == GidType::kRoceV2 ? "RoCE v2" : "IB/RoCE v1");
    if (device.is_roce()) WriteFile(port / "gid_attrs/ndevs" / name, client.InterfaceOf(device));
  }
}

void WritePciFiles(const fs::path& root, const fs::path& folder, const char* pci_class,
                   const std::string& resources = "0x0 0x0 0x0") {
  WriteFiles(root / "sys" / folder,
             {{"vendor", "0x0000"},
              {"device", "0x0000"},
              {"class", pci_class},
              {"numa_node", "-1"},
              // libpci, which perftest scans the bus with, exits if these are missing.
              {"irq", "0"},
              {"resource", resources}});
  // MPICH crashes on a device that hwloc does not find here.
  Link("../../.." / folder, root / "sys/bus/pci/devices" / folder.filename());
}

// As in Linux, the RDMA device and its interface are inside the folder of the PCI function, and
// /sys/class only links to them.
void WritePciFunction(const fs::path& root, const Client& client, const sim::DeviceView& device) {
  const fs::path function = root / "sys" / PciFolder(device);
  WritePciFiles(root, PciFolder(device), device.is_roce() ? "0x020000" : "0x020700");
  for (const fs::path& child : {fs::path("infiniband") / client.DeviceNameOf(device),
                                fs::path("net") / client.InterfaceOf(device)}) {
    Link("../../.." / function.filename(), function / child / "device");
    Link("../.." / PciFolder(device) / child, root / "sys/class" / child);
  }
}

void WriteDevice(const fs::path& root, const Client& client, const sim::DeviceView& device) {
  WritePciFunction(root, client, device);
  const fs::path folder = DeviceFolder(root, client, device);
  const std::string guid =
      InGroups(std::bit_cast<std::array<uint8_t, 8>>(htobe64(sim::GuidOf(device.index))));
  WriteFiles(folder, {{"node_type", device.nic.iwarp ? "4: RNIC" : "1: CA"},
                      {"node_guid", guid},
                      {"sys_image_guid", guid},
                      {"node_desc", device.node->name + " " + client.DeviceNameOf(device)},
                      {"fw_ver", SIMVERBS_VERSION},
                      {"hca_type", "simverbs"},
                      {"board_id", "simverbs-" + std::string(device.nic.name)}});
  WritePort(folder / "ports/1", device);

  const fs::path interface = root / "sys/class/net" / client.InterfaceOf(device);
  WriteFiles(interface,
             {{"ifindex", std::to_string(InterfaceIndexOf(device))},
              {"address", Format("02:00:00:00:00:%02x", channel::MacOf(device.index).back())},
              {"mtu", std::to_string(channel::InterfaceMtu(device.config.mtu_bytes))},
              {"type", device.is_roce() ? "1" : "32"},
              {"speed", "100000"},
              {"dev_id", "0x0"},
              {"dev_port", "0"}});

  WriteFiles(root / "sys/class/infiniband_verbs" / VerbsName(device),
             {{"ibdev", client.DeviceNameOf(device)},
              {"abi_version", "1"},
              {"dev", Format("231:%u", 192 + device.index)}});
  Link("/dev/null", root / "dev/infiniband" / VerbsName(device));
}

void WriteState(const fs::path& root, const Client& client, const sim::DeviceView& device) {
  const bool up = device.port.outages == 0;
  const fs::path port = DeviceFolder(root, client, device) / "ports/1";
  WriteFiles(port, {{"state", up ? "4: ACTIVE" : "1: DOWN"},
                    {"phys_state", up ? "5: LinkUp" : "3: Disabled"}});
  for (const auto& [name, value] : StandardCounters(device))
    WriteFile(port / "counters" / name, std::to_string(value));
  for (const auto& [name, value] : HardwareCounters(device))
    WriteFile(port / "hw_counters" / name, std::to_string(value));
}

void WriteInterfaceState(const fs::path& root, const Client& client,
                         const sim::DeviceView& device) {
  const bool up = device.has_carrier();
  WriteFiles(root / "sys/class/net" / client.InterfaceOf(device),
             {{"operstate", up ? "up" : "down"}, {"carrier", up ? "1" : "0"}});
}

void RemoveDevice(const fs::path& root, const Client& client, const sim::DeviceView& device) {
  std::error_code ignored;
  fs::remove(DeviceFolder(root, client, device), ignored);
  fs::remove_all(root / "sys" / PciFolder(device) / "infiniband", ignored);
  fs::remove_all(root / "sys/class/infiniband_verbs" / VerbsName(device), ignored);
  fs::remove(root / "dev/infiniband" / VerbsName(device), ignored);
}

}  // namespace

// A host's GPUs are spread evenly over its rails.
fs::path Sysfs::FolderOfGpu(const Client& client, uint32_t gpu) const {
  const std::vector<sim::DeviceIndex>& rails = core_.device(client.home()).node->devices;
  const sim::DeviceView& nic = core_.device(rails[gpu * rails.size() / gpus_.count]);
  return PciFolder(nic).parent_path() / Format("5100:%02x:%02x.0", nic.index + 1, gpu + 1);
}

std::string Sysfs::BusIdOfGpu(const Client& client, uint32_t gpu) const {
  return FolderOfGpu(client, gpu).filename();
}

void Sysfs::WriteGpus(const fs::path& root, const Client& client) const {
  constexpr uint64_t kBarStart = uint64_t{1} << 44;
  const fs::path peermem = "sys/module/nvidia_peermem";
  if (gpus_.count == 0) Link("/" / peermem, root / peermem);
  if (gpus_.count != 0 && gpus_.peermem) WriteFile(root / peermem / "version", SIMVERBS_VERSION);
  for (uint32_t gpu = 0; gpu < gpus_.count; ++gpu) {
    WritePciFiles(root, FolderOfGpu(client, gpu), "0x030200",
                  Format("0x0 0x0 0x0\n0x0 0x0 0x0\n0x%" PRIx64 " 0x%" PRIx64 " 0x0", kBarStart,
                         kBarStart + gpus_.bar_bytes - 1));
  }
}

std::string Sysfs::Prepare(const Client& client) {
  const PublicFiles public_files;
  const bool all = client.node == nullptr;
  // A name that the user has chosen might be that of another file in the folder.
  const std::string view =
      all ? channel::kTreeOfAllHosts : "host" + std::to_string(client.node->index);
  const fs::path root = fs::path(folder_) / view;
  if (!shown_.contains({view, client.home()})) {
    WriteCommon(root, all);
    WriteGpus(root, client);
  }
  if (!all && boots_shown_.emplace(client.node->index, client.node->reboots).second)
    WriteIdentity(root, *client.node);
  for (sim::DeviceIndex index = 0; index < core_.device_count(); ++index) {
    if (!client.Sees(index)) continue;
    const sim::DeviceView& device = core_.device(index);
    core_.CountPauses(index);
    const Shown now{device.port.counters.packets_sent + device.port.counters.packets_received +
                        device.port.counters.drops + device.port.counters.timeouts,
                    device.port.counters.paused + device.port.counters.pausing,
                    device.port.gid_changes, device.port.outages != 0, device.removed};
    const auto [shown, is_new] = shown_.try_emplace({view, index}, now);
    if (!is_new && shown->second == now) continue;
    const bool has_appeared = is_new || (shown->second.removed && !now.removed);
    if (has_appeared) WriteDevice(root, client, device);
    if (has_appeared || shown->second.gid_changes != now.gid_changes)
      WriteGids(root, client, device);
    shown->second = now;
    WriteInterfaceState(root, client, device);
    if (device.removed) {
      RemoveDevice(root, client, device);
    } else {
      WriteState(root, client, device);
    }
  }
  return root;
}

}  // namespace simverbs::server
