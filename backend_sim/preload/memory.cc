// Protection domains, regions and windows.
#include "backend_sim/core/format.h"
#include "backend_sim/core/verbs.h"
#include "backend_sim/preload/entry_points.h"
#include "backend_sim/preload/user_memory.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace simverbs::preload {
namespace {

constexpr unsigned kWriting = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                              IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
constexpr unsigned kModelled = kWriting | IBV_ACCESS_REMOTE_READ;
// Hints, which a device may ignore.
constexpr unsigned kHints = IBV_ACCESS_HUGETLB | static_cast<unsigned>(IBV_ACCESS_OPTIONAL_RANGE);
constexpr uint64_t kPageMask = 0xfff;

// What the kernel checks before a driver sees the region.
int CheckRegion(const sim::Core& core, const sim::Host& host, void* address, size_t length,
                uint64_t iova, unsigned access) {
  const auto refuse = [&](const char* why, int error) {
    return core.Report(host, sim::MisuseKind::kBadCall,
                       sim::Format("a region at %p+%zu %s", address, length, why), error);
  };
  if ((access & IBV_ACCESS_ON_DEMAND) != 0) return EOPNOTSUPP;
  if ((access & ~(kModelled | kHints | IBV_ACCESS_ZERO_BASED)) != 0)
    return refuse("has unknown access flags", EINVAL);
  if (((iova ^ reinterpret_cast<uintptr_t>(address)) & kPageMask) != 0)
    return refuse("has an iova at another offset in its page", EINVAL);
  if (length > host.config.limits.max_region_bytes)
    return refuse("is larger than the device allows", EINVAL);
  if (IsMapped(address, length, (access & kWriting) != 0)) return 0;
  const bool readable = IsMapped(address, length, false);
  return refuse(readable ? "asks to write to read-only memory" : "is not all mapped", EFAULT);
}

ibv_mw* AllocateMw(ibv_pd* raw, ibv_mw_type type) {
  Guard guard;
  sim::Pd* pd = guard->Find(raw);
  if (pd == nullptr) return Null(EINVAL);
  const auto [window, error] = AllocateWindow(guard.core(), *pd, static_cast<WindowType>(type));
  if (window == nullptr) return Null(error);
  auto& domain = As<ProxyOf<ibv_pd>>(*pd);
  auto& proxy = guard->Make<ProxyOf<ibv_mw>>(domain.context, *window);
  proxy.raw = {domain.raw.context, &domain.raw, window->key, window->handle, type};
  return &proxy.raw;
}

}  // namespace

void AddMemoryOperations(verbs_context& verbs) { verbs.context.ops.alloc_mw = AllocateMw; }

ibv_pd* AllocatePd(Guard& guard, Context& context) {
  const auto [pd, error] = sim::AllocatePd(guard.core(), *context.host);
  if (pd == nullptr) return Null(error);
  auto& proxy = guard->Make<ProxyOf<ibv_pd>>(&context, *pd);
  proxy.raw = {&context.verbs.context, pd->handle};
  return &proxy.raw;
}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* raw) {
  Guard guard;
  auto* context = guard->Find<Context>(raw);
  return context != nullptr ? AllocatePd(guard, *context) : Null(EINVAL);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* raw, void* address, size_t length, uint64_t iova,
                         unsigned access) {
  Guard guard;
  sim::Pd* pd = guard->Find(raw);
  if (pd == nullptr) return Null(EINVAL);
  if (const int error = CheckRegion(guard.core(), *pd->host, address, length, iova, access))
    return Null(error);
  const auto [region, error] = RegisterRegion(
      guard.core(), *pd, {static_cast<std::byte*>(address), length},
      static_cast<Access>(access & kModelled), (access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : iova);
  if (region == nullptr) return Null(error);
  auto& domain = As<ProxyOf<ibv_pd>>(*pd);
  auto& proxy = guard->Make<ProxyOf<ibv_mr>>(domain.context, *region);
  proxy.raw = {domain.raw.context, &domain.raw, address,        length,
               region->handle,     region->key, RkeyOf(*region)};
  return &proxy.raw;
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) {
  return ibv_reg_mr_iova2(pd, address, length, iova, static_cast<unsigned>(access));
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
  return ibv_reg_mr_iova(pd, address, length, reinterpret_cast<uintptr_t>(address), access);
}

}  // extern "C"
}  // namespace simverbs::preload
