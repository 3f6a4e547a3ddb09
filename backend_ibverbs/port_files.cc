#include "port_files.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace simverbs::ibverbs {
namespace {

// Nothing if it is no folder.
std::set<std::string> NamesIn(const std::filesystem::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error))
    names.insert(file->path().filename());
  return names;
}

template <typename Number>
std::optional<Number> NumberIn(const std::filesystem::path& file) {
  Number number{};
  if (std::ifstream(file) >> number) return number;
  return std::nullopt;
}

// The answer to an ethtool command whose header is followed by `bytes` more; empty if it fails.
template <typename Header>
std::vector<char> AskEthtool(const std::string& interface, const Header& header, size_t bytes) {
  std::vector<char> answer(sizeof header + bytes);
  std::memcpy(answer.data(), &header, sizeof header);
  ifreq request{};
  interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
  request.ifr_data = answer.data();
  const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0 || ioctl(fd, SIOCETHTOOL, &request) != 0) answer.clear();
  if (fd >= 0) close(fd);
  return answer;
}

template <typename T>
T ValueAt(const std::vector<char>& bytes, size_t offset) {
  T value;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// Pause frames and the errors of an Ethernet link are counted only there.
void AddInterfaceStatistics(const std::string& interface, std::vector<PortCounter>& counters) {
  ethtool_drvinfo driver{};
  driver.cmd = ETHTOOL_GDRVINFO;
  const std::vector<char> info = AskEthtool(interface, driver, 0);
  const uint32_t count = info.empty() ? 0 : ValueAt<ethtool_drvinfo>(info, 0).n_stats;
  if (count == 0) return;
  // The kernel writes as many as there are by then, whatever it is told, so there is room to spare.
  const size_t room = 2 * size_t{count} + 1024;
  const std::array<uint32_t, 3> ask_names = {ETHTOOL_GSTRINGS, ETH_SS_STATS, count};
  const std::array<uint32_t, 2> ask_values = {ETHTOOL_GSTATS, count};
  const std::vector<char> names = AskEthtool(interface, ask_names, room * ETH_GSTRING_LEN);
  const std::vector<char> values = AskEthtool(interface, ask_values, room * sizeof(uint64_t));
  if (names.empty() || values.empty() || ValueAt<std::array<uint32_t, 3>>(names, 0) != ask_names ||
      ValueAt<std::array<uint32_t, 2>>(values, 0) != ask_values)
    return;
  for (size_t i = 0; i < count; ++i) {
    const char* name = &names[sizeof ask_names + i * ETH_GSTRING_LEN];
    counters.push_back({std::string(name, strnlen(name, ETH_GSTRING_LEN)),
                        ValueAt<uint64_t>(values, sizeof ask_values + i * sizeof(uint64_t))});
  }
}

// A speed is written as "16.0 GT/s PCIe", or as "Unknown".
std::optional<PcieLink> PcieLinkOf(const std::filesystem::path& function,
                                   const std::string& which) {
  const auto speed = NumberIn<double>(function / (which + "_link_speed"));
  const auto lanes = NumberIn<uint32_t>(function / (which + "_link_width"));
  if (!speed || lanes.value_or(0) == 0) return std::nullopt;
  return PcieLink{*speed, *lanes};
}

// Below 8 GT/s the encoding is 8b/10b.
double GigabitsOf(const PcieLink& link) {
  return link.gigatransfers_per_second * link.lanes * (link.gigatransfers_per_second < 8 ? 0.8 : 1);
}

// As Linux's pcie_bandwidth_available does, this takes the slowest link up to the root port. A
// function's real path has a folder for each bridge above it. A virtual function has no link of
// its own.
void ReadPcie(const std::filesystem::path& device, PortHardware& hardware) {
  std::error_code error;
  std::filesystem::path function = std::filesystem::canonical(device / "physfn", error);
  if (error) function = std::filesystem::canonical(device, error);
  if (error) return;
  hardware.pcie = PcieLinkOf(function, "current");
  hardware.best_pcie = PcieLinkOf(function, "max");
  if (!hardware.pcie) return;
  for (auto bridge = function.parent_path(); bridge.has_relative_path();
       bridge = bridge.parent_path()) {
    const std::optional<PcieLink> link = PcieLinkOf(bridge, "current");
    if (!link || GigabitsOf(*link) >= GigabitsOf(*hardware.pcie)) continue;
    hardware.pcie = link;
    hardware.pcie_bridge = bridge.filename();
  }
}

// Linux answers from a cache until `lifespan` milliseconds after anyone's last read, and counts
// that time in ticks of up to 10 ms. So what has happened by now shows only after both.
void AwaitFreshCounters(const std::filesystem::path& port_folder) {
  constexpr uint32_t kLongestTickMs = 10;
  if (const auto lifespan = NumberIn<uint32_t>(port_folder / "hw_counters/lifespan"))
    std::this_thread::sleep_for(std::chrono::milliseconds(*lifespan + kLongestTickMs));
}

}  // namespace

PortFiles::PortFiles(const std::string& device, uint8_t port, std::set<std::string> interfaces,
                     const std::filesystem::path& sys)
    : device_(device),
      port_(port),
      interfaces_(std::move(interfaces)),
      net_folder_(sys / "class/net"),
      device_folder_(sys / "class/infiniband" / device),
      port_folder_(device_folder_ / "ports" / std::to_string(port)) {}

void PortFiles::AddLowest(const std::string& interface, std::set<std::string>& lowest) const {
  constexpr std::string_view kPrefix = "lower_";
  bool is_lowest = true;
  for (const std::string& name : NamesIn(net_folder_ / interface)) {
    if (!name.starts_with(kPrefix)) continue;
    is_lowest = false;
    AddLowest(name.substr(kPrefix.size()), lowest);
  }
  if (is_lowest) lowest.insert(interface);
}

// The members of a bond may each have an RDMA device. Where they share one, as with mlx5_bond_0,
// it is under the first of them alone.
bool PortFiles::IsOfAnotherDevice(const std::string& interface) const {
  const std::set<std::string> devices = NamesIn(net_folder_ / interface / "device/infiniband");
  return !devices.empty() && !devices.contains(device_);
}

std::set<std::string> PortFiles::PhysicalInterfaces() const {
  std::string link_layer;
  std::ifstream(port_folder_ / "link_layer") >> link_layer;
  if (link_layer != "Ethernet") return {};
  std::set<std::string> lowest;
  for (const std::string& interface : interfaces_) AddLowest(interface, lowest);
  if (lowest.size() > 1)
    std::erase_if(lowest, [&](const std::string& each) { return IsOfAnotherDevice(each); });
  if (!lowest.empty()) return lowest;
  // No GID names an interface of this namespace.
  for (const std::string& interface : NamesIn(device_folder_ / "device/net")) {
    if (NumberIn<int>(net_folder_ / interface / "dev_port") == port_ - 1) lowest.insert(interface);
  }
  return lowest;
}

CountersByOrigin PortFiles::ReadCounters() const {
  AwaitFreshCounters(port_folder_);
  CountersByOrigin counters;
  for (const char* kind : {"counters", "hw_counters"}) {
    for (const std::string& name : NamesIn(port_folder_ / kind)) {
      if (const auto value = NumberIn<uint64_t>(port_folder_ / kind / name))
        counters.of_device.push_back({name, *value});
    }
  }
  for (const std::string& interface : PhysicalInterfaces())
    AddInterfaceStatistics(interface, counters.of_interfaces);
  return counters;
}

PortHardware PortFiles::ReadHardware() const {
  PortHardware hardware;
  ReadPcie(device_folder_ / "device", hardware);
  std::getline(std::ifstream(device_folder_ / "fw_ver"), hardware.firmware);
  if (const int node = NumberIn<int>(device_folder_ / "device/numa_node").value_or(-1); node >= 0)
    hardware.numa_node = node;

  // "100 Gb/sec (4X EDR)".
  std::ifstream rate(port_folder_ / "rate");
  if (double gigabits = 0; rate >> gigabits)
    hardware.bits_per_second = static_cast<uint64_t>(gigabits * 1e9);
  rate.ignore(64, '(') >> hardware.lanes;

  // On Ethernet that rate is only an InfiniBand one that is near: before Linux 6.6,
  // ib_get_eth_speed gives 100G for anything above 40G. One connection uses one member of a bond.
  std::set<int64_t> megabits;
  for (const std::string& interface : PhysicalInterfaces()) {
    if (const auto speed = NumberIn<int64_t>(net_folder_ / interface / "speed"); speed > 0)
      megabits.insert(*speed);
  }
  if (!megabits.empty())
    hardware.bits_per_second = static_cast<uint64_t>(*megabits.begin()) * 1'000'000;
  return hardware;
}

}  // namespace simverbs::ibverbs
