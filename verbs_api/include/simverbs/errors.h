// Statuses that keep their errno, which absl::ErrnoToStatus loses. Safe on any thread.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace simverbs {

// OK for 0; otherwise a status that reads "`what`: Cannot allocate memory (ENOMEM)".
absl::Status ErrnoStatus(int error, std::string_view what);

// The errno of a status from ErrnoStatus or any call of the interface; 0 if it has none.
int ErrnoOf(const absl::Status& status);

// Why a backend has no device to offer.
enum class NoDevice {
  kNoneInstalled,
  kFilesMissing,  // The kernel has a device, and /dev/infiniband lacks its files.
  kFilesDenied,
  kNoConnectionManager,
};

// A status that reads `what`, with the errno EACCES for kFilesDenied and otherwise ENODEV.
absl::Status NoDeviceStatus(NoDevice why, std::string_view what);
// Nothing for a status that did not come from NoDeviceStatus.
std::optional<NoDevice> WhyNoDevice(const absl::Status& status);

}  // namespace simverbs

// Returns the status of `expression` from the enclosing function unless it is OK.
#define SIMVERBS_RETURN_IF_ERROR(expression)                                \
  do {                                                                      \
    if (absl::Status simverbs_status = (expression); !simverbs_status.ok()) \
      return simverbs_status;                                               \
  } while (false)

// Moves the value of a StatusOr into the existing `target`, or returns its status.
#define SIMVERBS_ASSIGN_OR_RETURN(target, expression)           \
  do {                                                          \
    auto simverbs_result = (expression);                        \
    if (!simverbs_result.ok()) return simverbs_result.status(); \
    (target) = *std::move(simverbs_result);                     \
  } while (false)
