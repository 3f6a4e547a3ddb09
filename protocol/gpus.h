// Which GPU an end's buffers are on, and the words for why they cannot be.
#pragma once

#include <optional>
#include <variant>

#include "simverbs/backend.h"
#include "simverbs/protocol/report.h"

namespace simverbs::protocol {

// These two are for a config that has a `gpu`.
// What is wrong whichever device a connection turns out to use; nothing if nothing is.
std::optional<Ending> CheckGpus(Backend& backend, const Config& config);
std::variant<Gpu*, Ending> ChooseGpu(Backend& backend, Device& device, const Config& config);

// For a failure to allocate or register on it. `needed_bytes` is for all connections.
Ending ExplainGpuMemory(const absl::Status& status, const GpuInfo& gpu, uint64_t needed_bytes);

}  // namespace simverbs::protocol
