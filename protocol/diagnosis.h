// The words for each way in which a run can fail: the cause, what to check, and the raw names and
// numbers that people search for.
#pragma once

#include <string>
#include <string_view>

#include "protocol/wire.h"
#include "simverbs/backend.h"
#include "simverbs/protocol/report.h"

namespace simverbs::protocol {

// Once connected.
Ending ExplainCompletion(const Completion& completion, const std::string& round,
                         const Report& report);
Ending ExplainAsyncEvent(AsyncEvent event);
Ending ExplainMessageSize(const std::string& bytes);
Ending ExplainDisconnect(std::string_view awaited, const Report& report);
Ending ExplainTimeout(std::string_view awaited, Duration timeout, const Report& report);
Ending ExplainRefusedPost(int error, Outcome outcome);
Ending ExplainDeviceRemoval();

// setup_diagnosis.cc: before that.
Ending ExplainFailedCall(const absl::Status& status, std::string_view phase, const Config& config);
Ending ExplainRegistration(const absl::Status& status, uint64_t needed_bytes, Backend& backend);
Ending ExplainCmEvent(const CmEvent& event, const Config& config);
Ending ExplainModeMismatch(const Hello& client, const Hello& server, Outcome outcome);
Ending ExplainMissingCapability(const DeviceInfo& device, std::string_view capability);
// Adds the chain of route, interface, device and GID, and blames a missing link if there is one.
void AddRoute(Ending& ending, Backend& backend, const Config& config);
// Blames the port if it is not active.
void BlamePort(Ending& ending, Device& device, uint8_t port);

}  // namespace simverbs::protocol
