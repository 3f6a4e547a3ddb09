#include "backend_sim/core/dma.h"

#include "backend_sim/core/format.h"

namespace simverbs::sim {
namespace {

const char* RightName(Access access) {
  switch (access) {
    case Access::kLocalWrite: return "local write";
    case Access::kRemoteWrite: return "remote write";
    case Access::kRemoteRead: return "remote read";
    default: return "remote atomic";
  }
}

std::string WhyRefused(const Core& core, const Dma& dma) {
  const Key* key = FindKey(core, dma.key);
  if (key == nullptr || key->host != dma.pd->host)
    return Format("uses key 0x%x, which no live region or window has", dma.key);
  const std::string name = Format("%s %u", key->is_window() ? "window" : "region", key->number());
  if (key->key != dma.key)
    return Format("uses the stale key 0x%x; %s now has 0x%x", dma.key, name.c_str(), key->key);
  if (key->pd != dma.pd) return "uses " + name + " of another protection domain";
  if (key->is_window()) {
    if (!dma.remote()) return "uses " + name + " as a local key";
    if (key->region == nullptr) return "uses " + name + ", which is not bound";
    if (key->window_type == WindowType::kType2 && key->bound_qp != dma.qp)
      return "uses " + name + ", which another QP bound";
  }
  if (!Has(key->access, dma.access))
    return "needs " + std::string(RightName(dma.access)) + " access, which " + name + " lacks";
  if (dma.address < key->iova)
    return "starts " + Count(key->iova - dma.address, "byte") + " before " + name;
  return "runs " + Count(dma.address - key->iova + dma.length - key->length, "byte") + " past " +
         name;
}

}  // namespace

void ReportRefusal(const Core& core, const Dma& dma, std::string_view what) {
  core.Report(*dma.pd->host, dma.remote() ? MisuseKind::kRemoteKey : MisuseKind::kLocalKey,
              std::string(what) + Format(" 0x%" PRIx64 "+%" PRIu64 " ", dma.address, dma.length) +
                  WhyRefused(core, dma));
}

bool CopyGuarded(const Core& core, const Host& host, void* to, const void* from, size_t bytes) {
  if (core.guarded_copy(to, from, bytes)) return true;
  core.Report(host, MisuseKind::kLocalKey,
              "memory was unmapped or protected while it was still registered");
  return false;
}

}  // namespace simverbs::sim
