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
#include <thread>
#include <vector>

namespace simverbs::ibverbs {
namespace {

std::filesystem::path FolderOf(const std::string& device) {
  return std::filesystem::path("/sys/class/infiniband") / device;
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

// Pause frames are counted only there.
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

// Linux answers from a cache until `lifespan` milliseconds after anyone's last read, and counts
// that time in ticks of up to 10 ms. So what has happened by now shows only after both.
void AwaitFreshCounters(const std::filesystem::path& port_folder) {
  constexpr uint32_t kLongestTickMs = 10;
  if (const auto lifespan = NumberIn<uint32_t>(port_folder / "hw_counters/lifespan"))
    std::this_thread::sleep_for(std::chrono::milliseconds(*lifespan + kLongestTickMs));
}

}  // namespace

std::vector<PortCounter> ReadPortCounters(const std::string& device, uint8_t port,
                                          const std::string& interface) {
  const std::filesystem::path folder = FolderOf(device) / "ports" / std::to_string(port);
  AwaitFreshCounters(folder);
  std::vector<PortCounter> counters;
  for (const char* kind : {"counters", "hw_counters"}) {
    std::error_code error;
    for (std::filesystem::directory_iterator file(folder / kind, error), end; !error && file != end;
         file.increment(error)) {
      if (const auto value = NumberIn<uint64_t>(file->path()))
        counters.push_back({file->path().filename(), *value});
    }
  }
  if (!interface.empty()) AddInterfaceStatistics(interface, counters);
  return counters;
}

PortHardware ReadPortHardware(const std::string& device, uint8_t port) {
  const std::filesystem::path folder = FolderOf(device);
  PortHardware hardware{.pcie = PcieLinkOf(folder / "device", "current"),
                        .best_pcie = PcieLinkOf(folder / "device", "max")};
  std::getline(std::ifstream(folder / "fw_ver"), hardware.firmware);
  if (const int node = NumberIn<int>(folder / "device/numa_node").value_or(-1); node >= 0)
    hardware.numa_node = node;

  // "100 Gb/sec (4X EDR)".
  std::ifstream rate(folder / "ports" / std::to_string(port) / "rate");
  if (double gigabits = 0; rate >> gigabits)
    hardware.bits_per_second = static_cast<uint64_t>(gigabits * 1e9);
  rate.ignore(64, '(') >> hardware.lanes;
  return hardware;
}

}  // namespace simverbs::ibverbs
