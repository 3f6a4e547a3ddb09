// dlopen of libibverbs gives a handle in which dlsym and dlvsym find our functions first.
//
// libc looks at who called dlopen, to know where to search. So every other call must be passed on
// by a jump, and this file is always compiled with the optimisation that makes one.
#include <cstring>
#include <string_view>

#include "libc/next.h"
#include "verbs/call_site.h"

namespace simverbs::preload {
namespace {

bool IsLibibverbs(const char* file) {
  if (file == nullptr) return false;
  const char* slash = std::strrchr(file, '/');
  return std::string_view(slash != nullptr ? slash + 1 : file).starts_with("libibverbs.so");
}

// The real library is loaded first, so that it is the one which the program would have got.
[[gnu::noinline]] void* OpenLibibverbs(const char* file, int flags) {
  const auto next = SIMVERBS_NEXT(dlopen);
  if (next(file, flags) == nullptr && (flags & RTLD_NOLOAD) != 0) return nullptr;
  return next((OwnFolder() + "/libsimverbs_verbs_handle.so").c_str(), flags & ~RTLD_NOLOAD);
}

}  // namespace
}  // namespace simverbs::preload

extern "C" void* dlopen(const char* file, int flags) noexcept {
  if (simverbs::preload::IsLibibverbs(file)) return simverbs::preload::OpenLibibverbs(file, flags);
  return SIMVERBS_NEXT(dlopen)(file, flags);
}
