// What the kernel tells of a port besides the verbs: its files in /sys, and its interface's
// statistics. What cannot be read is left out. Safe on any thread.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "simverbs/attributes.h"

namespace simverbs::ibverbs {

// `interface` may be empty. It waits for the kernel's cache to expire, which takes 20 ms by
// default.
std::vector<PortCounter> ReadPortCounters(const std::string& device, uint8_t port,
                                          const std::string& interface);
PortHardware ReadPortHardware(const std::string& device, uint8_t port);

}  // namespace simverbs::ibverbs
