#include "devices.h"

#include "absl/strings/str_format.h"
#include "run.h"
#include "simverbs/sim/world.h"
#include "simverbs/text/display.h"

namespace simverbs::tools::rping {
namespace {

absl::StatusOr<std::vector<PortListing>> PortsOf(Backend& backend) {
  std::vector<Device*> devices;
  SIMVERBS_ASSIGN_OR_RETURN(devices, backend.Devices());
  std::vector<PortListing> ports;
  for (Device* device : devices) {
    for (int number = 1; number <= device->info().ports; ++number) {
      PortListing& port = ports.emplace_back(
          PortListing{device->info().name, static_cast<uint8_t>(number), device->info().iwarp});
      SIMVERBS_ASSIGN_OR_RETURN(port.info, device->QueryPort(port.port));
      SIMVERBS_ASSIGN_OR_RETURN(port.gids, device->QueryGids(port.port));
    }
  }
  return ports;
}

}  // namespace

absl::StatusOr<std::vector<PortListing>> ListPorts(const Options& options) {
  if (options.simulated) {
    sim::World world;
    return PortsOf(world.AddHost(options.host));
  }
  std::unique_ptr<Backend> backend;
  SIMVERBS_ASSIGN_OR_RETURN(backend, OpenRealBackend());
  return PortsOf(*backend);
}

void PrintPorts(std::span<const PortListing> ports) {
  for (const PortListing& port : ports) {
    const PortInfo& info = port.info;
    absl::PrintF("%s port %u: %s, %s, MTU %u%s\n", port.device, port.port,
                 Paint(stdout, info.state == PortState::kActive, Name(info.state)),
                 std::string(Name(info.link_layer)), info.mtu_bytes,
                 info.lid != 0 ? absl::StrFormat(", LID %u", info.lid) : "");
    for (const GidEntry& gid : port.gids) {
      const bool elsewhere = gid.type != GidType::kInfiniBand && gid.interface.empty();
      absl::PrintF("  GID %-3u %-10s %-39s %s\n", gid.index, std::string(port.NameOfType(gid)),
                   ToString(gid.gid),
                   elsewhere ? "(not in this network namespace)" : gid.interface);
    }
  }
}

}  // namespace simverbs::tools::rping
