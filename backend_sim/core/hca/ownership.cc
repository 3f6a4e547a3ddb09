// Processes and device contexts: who owns each object, and what their end frees.
#include <cerrno>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "cm/cm.h"
#include "hca/hca.h"

namespace simverbs::sim {
namespace {

// Calls `visit` for each object, in an order in which they can be destroyed.
template <typename Visit>
void ForEachObject(State& core, Visit visit) {
  core.cm_ids.ForEach(visit);
  core.qps.ForEach(visit);
  core.ahs.ForEach(visit);
  core.srqs.ForEach(visit);
  core.cqs.ForEach(visit);
  core.mkeys.ForEach(visit);
  core.xrcds.ForEach(visit);
  core.pds.ForEach(visit);
}

void Dispose(CmId& id) { DestroyCmId(id); }
void Dispose(Qp& qp) { DestroyQp(qp); }
void Dispose(Ah& ah) { DestroyAh(ah); }
void Dispose(Srq& srq) { DestroySrq(srq); }
void Dispose(Cq& cq) { DestroyCq(cq); }
void Dispose(Mkey& mkey) { DestroyMkey(mkey); }
void Dispose(Xrcd& xrcd) { Free(xrcd.host->core.xrcds, xrcd); }
void Dispose(Pd& pd) { DestroyPd(pd); }

// Destroys the objects that are `doomed`. One that a survivor still uses passes to the process that
// opened its context.
template <typename Doomed>
void DisposeAll(State& core, Doomed doomed) {
  core.mkeys.ForEach([&](Mkey& mkey) {
    if (doomed(mkey) && mkey.users != 0) RevokeWindows(mkey);
  });
  ForEachObject(core, [&](auto& object) {
    if (!doomed(object)) return;
    if (object.users == 0) return Dispose(object);
    object.process = object.context->process;
  });
}

void CloseContext(Context& context) {
  State& core = context.host->core;
  DisposeAll(core, [&](const Object& object) { return object.context == &context; });
  Free(core.contexts, context);
}

// Counts objects by host and kind, and reports each count.
class LeakTally {
 public:
  void Add(const Object& object) {
    if (object.housekeeping) return;
    Entry& entry = entries_[{object.host->index, object.kind}];
    if (entry.count++ == 0) entry.first = &object;
  }

  void Report() const {
    for (const auto& [where, entry] : entries_) {
      sim::Report(*entry.first, MisuseKind::kLeak,
                  Count(entry.count, NounOf(entry.first->kind)) + " leaked");
    }
  }

 private:
  struct Entry {
    const Object* first = nullptr;
    uint32_t count = 0;
  };

  std::map<std::pair<HostIndex, ObjectKind>, Entry> entries_;
};

}  // namespace

const char* NounOf(ObjectKind kind) {
  switch (kind) {
    case ObjectKind::kPd: return "protection domain";
    case ObjectKind::kMr: return "region";
    case ObjectKind::kMw: return "window";
    case ObjectKind::kCq: return "CQ";
    case ObjectKind::kQp: return "QP";
    case ObjectKind::kSrq: return "shared receive queue";
    case ObjectKind::kAh: return "address handle";
    case ObjectKind::kCmId: return "CM id";
    case ObjectKind::kXrcd: return "XRC domain";
    case ObjectKind::kContext: return "device context";
  }
  return "object";
}

[[gnu::noinline]] bool WasForkedFrom(const State& core, ProcessHandle process,
                                     ProcessHandle ancestor) {
  while (const Process* child = core.processes.Find(static_cast<uint32_t>(process))) {
    process = child->forked_from;
    if (process == ancestor) return true;
  }
  return false;
}

bool ChargeQueueMemory(Object& object, uint64_t bytes) {
  uint64_t& left = object.host->core.queue_bytes_left;
  if (bytes > left + object.queue_bytes) return false;
  left = left + object.queue_bytes - bytes;
  object.queue_bytes = bytes;
  return true;
}

[[gnu::cold, gnu::noinline]] void ReportStale(const State& core, ObjectKind kind) {
  Report(*core.hosts[core.caller.host], MisuseKind::kBadCall,
         std::string("a call's ") + NounOf(kind) + " is destroyed, or was never made");
}

Made<ProcessHandle> Core::OpenProcess(AddressSpace* space, ProcessHandle forked_from) {
  if (state_->processes.full()) return {.error = ENOMEM};
  Process& process = state_->processes.Create();
  process.space = space;
  process.forked_from = forked_from;
  return {ProcessHandle{process.handle}};
}

void Core::CloseProcess(ProcessHandle handle) {
  State& core = *state_;
  Process* process = core.processes.Find(static_cast<uint32_t>(handle));
  if (process == nullptr) return;
  DisposeAll(core, [&](const Object& object) { return object.process == handle; });
  core.contexts.ForEach([&](Context& context) {
    if (context.process == handle) CloseContext(context);
  });
  core.processes.Destroy(*process);
}

void Core::SetCaller(const Caller& caller) { state_->caller = caller; }

Made<ContextHandle> Core::OpenContext(HostIndex index) {
  Host& host = *state_->hosts[index];
  if (host.removed) return {.error = ENODEV};
  const Context* context = Create(state_->contexts, host, nullptr, ObjectKind::kContext);
  if (context == nullptr) return {.error = ENOMEM};
  return {ContextHandle{context->handle}};
}

int Core::Destroy(ContextHandle handle) {
  Context* context = Find(*state_, handle);
  if (context == nullptr) return ENOENT;
  if (context->housekeeping && !state_->caller.housekeeping)
    return sim::Report(*context, MisuseKind::kInUse,
                       "the connection manager's own device context is closed", EBUSY);
  LeakTally leaks;
  ForEachObject(*state_, [&](const Object& object) {
    if (object.context == context) leaks.Add(object);
  });
  leaks.Report();
  CloseContext(*context);
  return 0;
}

std::vector<Resource> Core::ResourcesOf(HostIndex host) const {
  std::vector<Resource> resources;
  const auto add = [&]<typename T>(const T& object) {
    if (object.host->index != host) return;
    Resource& resource = resources.emplace_back(
        Resource{object.kind, object.process, SlotOf(object.handle) + 1, object.users});
    if constexpr (std::is_same_v<T, Qp>) {
      resource.number = object.number;
      resource.qp = &object;
      resource.qp_attributes = &object.attributes;
    }
    if constexpr (std::is_same_v<T, Cq>) resource.cq = &object;
    if constexpr (std::is_same_v<T, Mkey>) resource.mr = &object;
    if constexpr (std::is_same_v<T, CmId>) resource.cm_id = &object;
  };
  ForEachObject(*state_, add);
  state_->contexts.ForEach(add);
  return resources;
}

void Core::ReportLeaks(ProcessHandle process, bool contexts_too) {
  LeakTally leaks;
  const auto add = [&](const Object& object) {
    if (object.process == process) leaks.Add(object);
  };
  ForEachObject(*state_, add);
  if (contexts_too) state_->contexts.ForEach(add);
  leaks.Report();
}

}  // namespace simverbs::sim
