// What the kernel tells of a port besides the verbs: its files in /sys, and its interfaces'
// statistics. What cannot be read is left out. Safe on any thread.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "simverbs/attributes.h"

namespace simverbs::ibverbs {

class PortFiles {
 public:
  // `interfaces` are those that the port's GIDs name. `sys` is where sysfs is.
  PortFiles(const std::string& device, uint8_t port, std::set<std::string> interfaces,
            const std::filesystem::path& sys = "/sys");

  // The Ethernet interfaces that are on the wire: those under any VLAN or bond.
  std::set<std::string> PhysicalInterfaces() const;
  // It waits for the kernel's cache to expire, which takes 20 ms by default.
  CountersByOrigin ReadCounters() const;
  PortHardware ReadHardware() const;

 private:
  void AddLowest(const std::string& interface, std::set<std::string>& lowest) const;
  bool IsOfAnotherDevice(const std::string& interface) const;

  std::string device_;
  uint8_t port_;
  std::set<std::string> interfaces_;
  std::filesystem::path net_folder_;
  std::filesystem::path device_folder_;
  std::filesystem::path port_folder_;
};

}  // namespace simverbs::ibverbs
