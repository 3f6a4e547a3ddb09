// Contexts and streams. A context only says which GPU an allocation is on, and frees them at its
// end.
#include <array>
#include <mutex>
#include <set>
#include <vector>

#include "driver.h"

namespace simverbs::libcuda {
namespace {

// It is never destroyed, and nor is a context, so a stale handle is never taken for a new one.
struct Contexts {
  std::mutex mutex;
  std::set<const Context*> live;
  std::vector<Context*> created;
  std::array<Context, channel::kMaxGpus> primaries;
  std::array<int, channel::kMaxGpus> retains{};
};

Contexts& TheContexts() {
  static Contexts& contexts = *new Contexts;
  return contexts;
}

// Plain values, which exit handlers can still use.
thread_local std::array<Context*, 64> context_stack;
thread_local size_t context_depth = 0;

bool IsLive(const Context* context) {
  const std::lock_guard lock(TheContexts().mutex);
  return TheContexts().live.contains(context);
}

Result Push(Context* context) {
  if (!IsLive(context)) return kInvalidContext;
  if (context_depth == context_stack.size()) return kOutOfMemory;
  context_stack[context_depth++] = context;
  return kSuccess;
}

Result End(const Context* context) {
  if (const std::lock_guard lock(TheContexts().mutex); TheContexts().live.erase(context) == 0)
    return kInvalidContext;
  FreeAllOf(*context);
  return kSuccess;
}

Result Synchronize() {
  Context* context = nullptr;
  if (const Result error = FindCurrent(context)) return error;
  simverbs_gpus()->Synchronize();
  return kSuccess;
}

}  // namespace

Result FindCurrent(Context*& context) {
  if (const Result error = CheckInitialized()) return error;
  context = context_depth != 0 ? context_stack[context_depth - 1] : nullptr;
  return IsLive(context) ? kSuccess : kInvalidContext;
}

extern "C" {

Result cuCtxCreate_v2(Context** made, unsigned /*flags*/, int device) {
  if (const Result error = CheckDevice(device)) return error;
  if (made == nullptr) return kInvalidValue;
  {
    const std::lock_guard lock(TheContexts().mutex);
    *made = TheContexts().created.emplace_back(new Context{device});
    TheContexts().live.insert(*made);
  }
  return Push(*made);
}

Result cuCtxCreate_v3(Context** made, void* /*affinities*/, int /*count*/, unsigned flags,
                      int device) {
  return cuCtxCreate_v2(made, flags, device);
}

Result cuCtxCreate_v4(Context** made, void* /*parameters*/, unsigned flags, int device) {
  return cuCtxCreate_v2(made, flags, device);
}

Result cuCtxDestroy_v2(const Context* context) {
  if (context_depth != 0 && context_stack[context_depth - 1] == context) --context_depth;
  return End(context);
}

Result cuDevicePrimaryCtxRetain(Context** context, int device) {
  if (const Result error = CheckDevice(device)) return error;
  if (context == nullptr) return kInvalidValue;
  Contexts& contexts = TheContexts();
  const std::lock_guard lock(contexts.mutex);
  *context = &contexts.primaries[device];
  if (contexts.retains[device]++ == 0) (*context)->device = device;
  contexts.live.insert(*context);
  return kSuccess;
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  if (const Result error = CheckDevice(device)) return error;
  Contexts& contexts = TheContexts();
  {
    const std::lock_guard lock(contexts.mutex);
    if (contexts.retains[device] == 0) return kInvalidContext;
    if (--contexts.retains[device] != 0) return kSuccess;
  }
  return End(&contexts.primaries[device]);
}

Result cuCtxPushCurrent_v2(Context* context) { return Push(context); }

Result cuCtxPopCurrent_v2(Context** context) {
  if (context_depth == 0) return kInvalidContext;
  --context_depth;
  if (context != nullptr) *context = context_stack[context_depth];
  return kSuccess;
}

Result cuCtxSetCurrent(Context* context) {
  if (const Result error = CheckInitialized()) return error;
  if (context != nullptr && !IsLive(context)) return kInvalidContext;
  if (context_depth != 0) --context_depth;
  return context != nullptr ? Push(context) : kSuccess;
}

Result cuCtxGetCurrent(Context** context) {
  if (const Result error = CheckInitialized()) return error;
  return Give(context, context_depth != 0 ? context_stack[context_depth - 1] : nullptr);
}

Result cuCtxGetDevice(int* device) {
  Context* context = nullptr;
  if (const Result error = FindCurrent(context)) return error;
  return Give(device, context->device);
}

Result cuStreamCreate(void** stream, unsigned /*flags*/) {
  Context* context = nullptr;
  if (const Result error = FindCurrent(context)) return error;
  return Give(stream, context);
}

Result cuStreamDestroy_v2(void* /*stream*/) { return CheckInitialized(); }
Result cuStreamSynchronize(void* /*stream*/) { return Synchronize(); }
Result cuCtxSynchronize() { return Synchronize(); }
Result cuFlushGPUDirectRDMAWrites(int /*target*/, int /*scope*/) { return Synchronize(); }

}  // extern "C"

}  // namespace simverbs::libcuda
