#include "simverbs/errors.h"

#include <string>

#include "absl/strings/cord.h"
#include "simverbs/errno_names.h"

namespace simverbs {
namespace {
constexpr char kErrnoPayload[] = "simverbs/errno";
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

}  // namespace simverbs
