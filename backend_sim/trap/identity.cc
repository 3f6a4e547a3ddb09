#include "identity.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstring>

#include "call.h"
#include "state.h"

namespace simverbs::trap {
namespace {

constexpr uint64_t kAllProcessors = (uint64_t{1} << wire::kProcessors) - 1;

// `count` of the call's arguments are ids.
long ForwardWithRealIds(Call& call, size_t first, size_t count) {
  for (size_t i = first; i < first + count; ++i) call.Set(i, RealId(call.Get<int>(i)));
  return call.Forward();
}

long ShownLeader(long real_id, int outer_id) {
  if (real_id < 0) return real_id;
  const int id = turns->IdOf(static_cast<int>(real_id));
  return id != 0 ? id : outer_id;
}

// Null for a thread that is not of the run.
ThreadState* ThreadWith(int id) {
  if (id == 0) return &ThisThread();
  const int real_id = RealId(id);
  if (turns->IdOf(real_id) == 0) return nullptr;
  for (wire::ThreadSlot& slot : turns->threads) {
    if (slot.in_use && slot.real_id == real_id) return &StateOf(slot);
  }
  return nullptr;
}

// The whole run stays on one real processor, whatever it believes.
long UseAffinity(const Call& call) {
  ThreadState* thread = ThreadWith(call.Get<int>(0));
  const auto bytes = call.Get<size_t>(1);
  auto* mask = call.Get<void*>(2);
  if (mask == nullptr) return -EFAULT;
  if (call.number == SYS_sched_setaffinity) {
    uint64_t wanted = 0;
    std::memcpy(&wanted, mask, std::min(bytes, sizeof wanted));
    if ((wanted & kAllProcessors) == 0) return -EINVAL;
    if (thread != nullptr) thread->affinity = wanted & kAllProcessors;
    return 0;
  }
  if (bytes < sizeof(uint64_t)) return -EINVAL;
  const bool is_set = thread != nullptr && thread->affinity != 0;
  *static_cast<uint64_t*>(mask) = is_set ? thread->affinity : kAllProcessors;
  return sizeof(uint64_t);
}

// The ids of System V shared memory are counted for the whole machine, and programs send them to
// their peers. So they get the number of the segment in this run, from 1.
long ShownSegment(long real_id) {
  RunState& run = ThisRun();
  if (real_id < 0) return real_id;
  const int* first = run.segments.data();
  const int* found = std::find(first, first + run.segment_count, real_id);
  if (found == first + run.segments.size()) return -ENOSPC;
  if (found == first + run.segment_count)
    run.segments[run.segment_count++] = static_cast<int>(real_id);
  return found - first + 1;
}

long UseSegment(Call& call) {
  const auto number = call.Get<uint32_t>(0);
  if (number >= 1 && number <= ThisRun().segment_count) call.Set(0, ThisRun().segments[number - 1]);
  return call.Forward();
}

Result UseId(Call& call) {
  switch (call.number) {
    case SYS_getpgrp: return ShownLeader(call.Forward(), wire::kOuterGroupId);
    case SYS_getpgid: return ShownLeader(ForwardWithRealIds(call, 0, 1), wire::kOuterGroupId);
    case SYS_getsid: return ShownLeader(ForwardWithRealIds(call, 0, 1), wire::kOuterSessionId);
    case SYS_setsid: return ShownLeader(call.Forward(), wire::kOuterSessionId);
    case SYS_kcmp:
    case SYS_setpgid: return ForwardWithRealIds(call, 0, 2);
    case SYS_getpriority:
    case SYS_setpriority:
      return call.Get<int>(0) == PRIO_USER ? call.Forward() : ForwardWithRealIds(call, 1, 1);
    case SYS_ioprio_get:
    case SYS_ioprio_set: return ForwardWithRealIds(call, 1, 1);
    case SYS_get_robust_list:
    case SYS_migrate_pages:
    case SYS_move_pages:
    case SYS_pidfd_open:
    case SYS_prlimit64:
    case SYS_process_vm_readv:
    case SYS_process_vm_writev:
    case SYS_sched_getattr:
    case SYS_sched_getparam:
    case SYS_sched_getscheduler:
    case SYS_sched_rr_get_interval:
    case SYS_sched_setattr:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler: return ForwardWithRealIds(call, 0, 1);
    default: return std::nullopt;
  }
}

}  // namespace

int RealId(int id) {
  if (id <= -wire::kFirstId && id != INT_MIN) return -RealId(-id);
  const auto index = static_cast<uint32_t>(id) - wire::kFirstId;
  return index < turns->id_count ? turns->real_ids[index] : id;
}

int ShownId(int real_id) {
  if (real_id == RealId(wire::kRunnerId)) return wire::kRunnerId;
  const int id = turns->IdOf(real_id);
  return id != 0 ? id : real_id;
}

int ShownGroup(int real_id) { return static_cast<int>(ShownLeader(real_id, wire::kOuterGroupId)); }

int ShownParentId() {
  const auto parent = static_cast<int>(Kernel(SYS_getppid));
  const wire::ProcessSlot& process = ThisProcessSlot();
  return parent == process.debugger ? process.parent_id : ShownId(parent);
}

Result PerformIdentityCall(Call& call) {
  switch (call.number) {
    case SYS_getpid: return ThisProcessSlot().id;
    case SYS_gettid: return ThisSlot().id;
    case SYS_getppid: return ShownParentId();
    case SYS_sched_getaffinity:
    case SYS_sched_setaffinity: return UseAffinity(call);
    case SYS_getcpu:
      if (auto* processor = call.Get<unsigned*>(0)) *processor = 0;
      if (auto* node = call.Get<unsigned*>(1)) *node = 0;
      return 0;
    case SYS_shmget: return ShownSegment(call.Forward());
    case SYS_shmat:
    case SYS_shmctl: return UseSegment(call);
    default: return UseId(call);
  }
}

}  // namespace simverbs::trap
