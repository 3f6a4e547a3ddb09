// Where an example's nodes live: each on a simulated host, or all on this machine's first device.
// This is the only part of the examples that names a backend.
#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "simverbs/sim/world.h"

#ifdef HAVE_IBVERBS
#include "simverbs/ibverbs/backend.h"
#endif

class Network {
 public:
  simverbs::Backend& AddHost(std::string name) {
    return real_ ? *real_ : world_.AddHost(std::move(name));
  }

  // Runs `example` on the backend that the command line names, and returns the exit status.
  static int Main(int argc, char** argv, absl::Status (*example)(Network&)) {
    Network network;
    const std::string backend = argc == 2 ? argv[1] : "sim";
#ifdef HAVE_IBVERBS
    if (backend == "ibverbs") network.real_ = simverbs::ibverbs::CreateBackend();
#endif
    if (argc > 2 || (backend != "sim" && !network.real_)) {
      std::fprintf(stderr, "usage: %s [sim|ibverbs]\n", argv[0]);
      return 2;
    }
    const absl::Status status = example(network);
    if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
    for (const auto& misuse : network.world_.misuses())
      std::fprintf(stderr, "%s: %s\n", misuse.host.c_str(), misuse.text.c_str());
    return status.ok() && network.world_.misuses().empty() ? 0 : 1;
  }

 private:
  simverbs::sim::World world_;
  std::unique_ptr<simverbs::Backend> real_;
};

// What every node starts with.
struct Node {
  absl::Status Open(simverbs::Backend& host, size_t bytes, simverbs::Access access) {
    backend = &host;
    std::vector<simverbs::Device*> devices;
    SIMVERBS_ASSIGN_OR_RETURN(devices, host.Devices());
    SIMVERBS_ASSIGN_OR_RETURN(port, devices[0]->QueryPort(1));
    SIMVERBS_ASSIGN_OR_RETURN(gid, PreferredGid(*devices[0], 1));
    SIMVERBS_ASSIGN_OR_RETURN(pd, devices[0]->CreateProtectionDomain());
    SIMVERBS_ASSIGN_OR_RETURN(cq, devices[0]->CreateCompletionQueue({.entries = 256}));
    memory.resize(bytes);
    SIMVERBS_ASSIGN_OR_RETURN(region, pd->Register(memory, access));
    return absl::OkStatus();
  }

  simverbs::Backend* backend = nullptr;
  simverbs::PortInfo port;
  simverbs::GidEntry gid;
  // Members are destroyed from the last to the first, which is the order that verbs needs.
  std::vector<std::byte> memory;
  std::unique_ptr<simverbs::ProtectionDomain> pd;
  std::unique_ptr<simverbs::CompletionQueue> cq;
  std::unique_ptr<simverbs::Region> region;
};
