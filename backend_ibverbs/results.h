// rdma-core reports failure in three ways. Each call goes through the one that its man page names.
#pragma once

#include <cerrno>

#include "simverbs/errors.h"

namespace simverbs::ibverbs {

// After a call that returned null. Some providers forget to set errno.
inline absl::Status LastError(const char* call) {
  return ErrnoStatus(errno != 0 ? errno : EIO, call);
}

// For a call that returns -1 and sets errno: all of librdmacm.
inline absl::Status FromMinusOne(int result, const char* call) {
  return result == 0 ? absl::OkStatus() : LastError(call);
}

// For a call that returns the errno: most of libibverbs. Some providers negate it or return -1.
inline int ReturnedErrno(int result) {
  return result >= 0 ? result : result == -1 && errno != 0 ? errno : -result;
}
inline absl::Status FromErrno(int result, const char* call) {
  return ErrnoStatus(ReturnedErrno(result), call);
}

}  // namespace simverbs::ibverbs
