// Protection domains, regions and windows.
#include "backend_sim/core/dma.h"
#include "backend_sim/core/format.h"
#include "backend_sim/core/transport.h"
#include "backend_sim/core/verbs.h"

namespace simverbs::sim {
namespace {

constexpr uint64_t kPageBytes = 4096;

constexpr uint64_t WholePages(uint64_t bytes) {
  return (bytes + kPageBytes - 1) & ~(kPageBytes - 1);
}

bool WritesRemotely(Access access) {
  return Has(access, Access::kRemoteWrite) || Has(access, Access::kRemoteAtomic);
}

Made<Key> CreateKey(Core& core, Pd& pd, ObjectKind kind) {
  const Made<Key> made = core.Create(core.keys, *pd.host, kind, pd.host->config.limits.max_regions);
  if (Key* key = made.object) {
    key->pd = &pd;
    key->key = key->number() << 8 | (GenerationOf(key->handle) & 0xff);
    ++pd.users;
  }
  return made;
}

void Unbind(Key& window) {
  if (window.region != nullptr) --window.region->users;
  window.region = nullptr;
}

// Why a bind cannot be done; empty if it can.
std::string WhyNotBind(const Qp& qp, const Key& window, const Key* region, const Binding& binding) {
  const bool type2 = window.window_type == WindowType::kType2;
  if (window.pd != qp.pd) return "is posted on a QP of another protection domain";
  if (type2 && window.region != nullptr) return "comes before the last one was invalidated";
  if (!type2 && Has(binding.access, Access::kZeroBased)) return "is zero-based, which needs type 2";
  if (binding.length == 0) return type2 ? "has length 0, which only type 1 allows" : "";
  if (region == nullptr || region->is_window() || region->pd != qp.pd)
    return "names no live region of its protection domain";
  if (!Has(region->access, Access::kBindWindow))
    return Format("needs bind access, which region %u lacks", region->number());
  if (WritesRemotely(binding.access) && !Has(region->access, Access::kLocalWrite))
    return Format("grants writes, but region %u lacks local write access", region->number());
  const uint64_t offset = binding.address - region->iova;
  if (binding.address < region->iova || offset > region->length ||
      binding.length > region->length - offset)
    return Format("leaves region %u", region->number());
  return "";
}

}  // namespace

Made<Pd> AllocatePd(Core& core, Host& host) {
  if (const int error = core.Enter(host, Call::kAllocPd)) return {.error = error};
  return core.Create(core.pds, host, ObjectKind::kPd, host.config.limits.max_pd);
}

int DestroyPd(Core& core, Pd& pd) {
  if (pd.users != 0)
    return core.Report(
        *pd.host, MisuseKind::kInUse,
        "protection domain destroyed with " + Count(pd.users, "object") + " still in it", EBUSY);
  core.Destroy(core.pds, pd);
  return 0;
}

Made<Key> RegisterRegion(Core& core, Pd& pd, std::span<std::byte> bytes, Access access,
                         std::optional<uint64_t> iova) {
  Host& host = *pd.host;
  if (const int error = core.Enter(host, Call::kRegMr)) return {.error = error};
  const auto refuse = [&](const char* why, int error = EINVAL) {
    return Made<Key>{
        .error = core.Report(host, MisuseKind::kBadCall, std::string("a region ") + why, error)};
  };
  if (bytes.empty()) return refuse("has length 0");
  if (bytes.data() == nullptr) return refuse("has a null address", EFAULT);
  if (bytes.size() > host.config.limits.max_region_bytes)
    return refuse("is larger than the device allows");
  if (WritesRemotely(access) && !Has(access, Access::kLocalWrite))
    return refuse("with remote write or atomic access lacks local write");
  const uint64_t locked = WholePages(bytes.size());
  if (host.locked_bytes + locked > host.config.locked_memory_bytes.value_or(UINT64_MAX))
    return {.error = ENOMEM};

  const Made<Key> made = CreateKey(core, pd, ObjectKind::kRegion);
  if (made.object == nullptr) return made;
  Key& region = *made.object;
  region.memory = bytes.data();
  region.length = bytes.size();
  region.access = access;
  region.iova = iova.value_or(host.next_iova);
  host.next_iova += locked + kPageBytes;
  host.locked_bytes += locked;
  if (core.Wants(Record::kRegistered))
    core.Emit({.kind = Record::kRegistered, .host = &host, .id = region.handle, .memory = bytes});
  return made;
}

uint32_t RkeyOf(const Key& region) {
  return WritesRemotely(region.access) || Has(region.access, Access::kRemoteRead) ? region.key : 0;
}

Made<Key> AllocateWindow(Core& core, Pd& pd, WindowType type) {
  if (const int error = core.Enter(*pd.host, Call::kAllocMw)) return {.error = error};
  if (type != WindowType::kType1 && type != WindowType::kType2) return {.error = EINVAL};
  const DeviceLimits& limits = pd.host->config.limits;
  if (!(type == WindowType::kType1 ? limits.windows_type1 : limits.windows_type2))
    return {.error = EOPNOTSUPP};
  const Made<Key> made = CreateKey(core, pd, ObjectKind::kWindow);
  if (made.object != nullptr) made.object->window_type = type;
  return made;
}

int DestroyKey(Core& core, Key& key) {
  if (key.users != 0)
    return core.Report(*key.host, MisuseKind::kInUse,
                       Format("region %u deregistered while a window is bound to it", key.number()),
                       EBUSY);
  if (key.is_window()) {
    Unbind(key);
  } else {
    key.host->locked_bytes -= WholePages(key.length);
    if (core.Wants(Record::kDeregistered))
      core.Emit({.kind = Record::kDeregistered, .host = key.host, .id = key.handle});
  }
  --key.pd->users;
  core.Destroy(core.keys, key);
  return 0;
}

void RevokeWindows(Core& core, Key& region) {
  core.keys.ForEach([&](Key& window) {
    if (window.region == &region) Unbind(window);
  });
}

[[gnu::noinline]] CompletionStatus BindWindow(Core& core, Qp& qp, const Binding& binding,
                                              uint32_t key) {
  Key* window = core.keys.Find(static_cast<Handle>(binding.window));
  Key* region = core.keys.Find(static_cast<Handle>(binding.region));
  if (window == nullptr || !window->is_window()) {
    core.Report(*qp.host, MisuseKind::kBadCall, "a bind names no live window");
    return CompletionStatus::kWindowBindError;
  }
  if (const std::string why = WhyNotBind(qp, *window, region, binding); !why.empty()) {
    core.Report(*qp.host, MisuseKind::kBadCall,
                Format("the bind of window %u ", window->number()) + why);
    return CompletionStatus::kWindowBindError;
  }
  Unbind(*window);
  window->key = (window->key & ~0xffU) | (key & 0xff);
  if (binding.length == 0) return CompletionStatus::kSuccess;
  window->region = region;
  ++region->users;
  window->memory = region->memory + (binding.address - region->iova);
  window->iova = Has(binding.access, Access::kZeroBased) ? 0 : binding.address;
  window->length = binding.length;
  window->access = binding.access;
  window->bound_qp = qp.handle;
  return CompletionStatus::kSuccess;
}

[[gnu::noinline]] bool InvalidateKey(Core& core, Qp& qp, uint32_t key, MisuseKind blame) {
  Key* window = FindKey(core, key);
  if (window == nullptr || window->key != key || window->pd != qp.pd || !window->is_window() ||
      window->window_type != WindowType::kType2) {
    core.Report(*qp.host, blame,
                Format("an invalidate names key 0x%x, which is not that of a type 2 window in its "
                       "protection domain",
                       key));
    return false;
  }
  if (window->region == nullptr)
    core.Report(
        *qp.host, blame,
        Format("window %u is invalidated while not bound, which panics Soft-RoCE in Linux 6.1",
               window->number()));
  Unbind(*window);
  return true;
}

}  // namespace simverbs::sim
