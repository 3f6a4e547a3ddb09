#include "simverbs/errors.h"

#include <string>

#include "absl/strings/cord.h"
#include "simverbs/errno_names.h"

namespace simverbs {
namespace {
constexpr char kErrnoPayload[] = "simverbs/errno";
constexpr char kNoDevicePayload[] = "simverbs/no-device";
}  // namespace

absl::Status ErrnoStatus(int error, std::string_view what) {
  if (error == 0) return absl::OkStatus();
  absl::Status status(absl::ErrnoToStatusCode(error),
                      std::string(what) + ": " + DescribeErrno(error));
  status.SetPayload(kErrnoPayload, absl::Cord(std::to_string(error)));
  return status;
}

int ErrnoOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kErrnoPayload);
  return payload ? std::stoi(std::string(*payload)) : 0;
}

absl::Status NoDeviceStatus(NoDevice why, std::string_view what) {
  absl::Status status = ErrnoStatus(why == NoDevice::kFilesDenied ? EACCES : ENODEV, what);
  status.SetPayload(kNoDevicePayload, absl::Cord(std::to_string(static_cast<int>(why))));
  return status;
}

std::optional<NoDevice> WhyNoDevice(const absl::Status& status) {
  const auto payload = status.GetPayload(kNoDevicePayload);
  if (!payload) return std::nullopt;
  return static_cast<NoDevice>(std::stoi(std::string(*payload)));
}

}  // namespace simverbs
