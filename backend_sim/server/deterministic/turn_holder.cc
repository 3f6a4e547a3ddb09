// The DeterministicServer's dealings with the thread that has the turn: its requests, its death,
// and its failure to do either.
#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <utility>

#include "deterministic/deterministic_server.h"
#include "deterministic/outsiders.h"
#include "deterministic/overlay.h"
#include "deterministic/requests.h"
#include "deterministic/stacks.h"
#include "real_processes.h"
#include "simverbs/channel/socket.h"
#include "simverbs/text/format.h"

namespace simverbs::server {
namespace {

using SlotState = channel::ThreadSlot::State;
using RequestKind = channel::Request::Kind;

bool IsReadable(int fd) {
  pollfd entry{fd, POLLIN, 0};
  return poll(&entry, 1, 0) > 0;
}

sim::LostPages::How HowOf(channel::PageLoss::Cause cause) {
  switch (cause) {
    case channel::PageLoss::Cause::kMappedOver: return sim::LostPages::How::kMappedOver;
    case channel::PageLoss::Cause::kRemapped: return sim::LostPages::How::kRemapped;
    case channel::PageLoss::Cause::kDiscarded: return sim::LostPages::How::kDiscarded;
    case channel::PageLoss::Cause::kFreed: return sim::LostPages::How::kFreed;
    default: return sim::LostPages::How::kUnmapped;
  }
}

// simverbs-run blocks those that it watches for.
bool HasPendingSignal() {
  sigset_t pending;
  sigpending(&pending);
  sigdelset(&pending, SIGCHLD);
  sigdelset(&pending, SIGPIPE);
  return sigisemptyset(&pending) == 0;
}

}  // namespace

// Unlike WallTime it takes no `rdtsc`, which would lift the CounterTrap.
Time DeterministicServer::CoarseWallTime() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec);
}

std::string DeterministicServer::ProgramOfThread(ThreadId thread) const {
  return ProgramOf(processes_.RealProgramOf(processes_.ProcessOf(thread)));
}

void DeterministicServer::AwaitRequests(int milliseconds) {
  std::array<epoll_event, 16> events;
  const int count = epoll_wait(turn_poller_.get(), events.data(), events.size(), milliseconds);
  if (holder_ && !awaited_name_ && turns_->threads[*holder_].state == SlotState::kAsking)
    OnRequest(*holder_);
  for (int i = 0; i < count; ++i) {
    const auto process = static_cast<ProcessId>(events[i].data.u64);
    if (processes_.HasProcess(process)) OnDeath(process);
  }
  for (const ThreadId thread : std::set(detached_)) {
    if (detached_.contains(thread) && turns_->threads[thread].state == SlotState::kAsking)
      OnRequest(thread);
  }
}

void DeterministicServer::OnRequest(ThreadId thread) {
  channel::ThreadSlot& slot = turns_->threads[thread];
  const ProcessId process = processes_.ProcessOf(thread);
  const std::optional<channel::Request> checked = ReadRequest(slot);
  if (!checked) {
    escapes_.Add(ProgramOfThread(thread) +
                 " has corrupted the simulator's shared memory, and was killed");
    processes_.OnSignal(processes_.RealIdOf(process), SIGKILL);
    return ForgetEndedThreads();
  }
  const channel::Request& request = *checked;
  detached_.erase(thread);
  // An alarm that is due goes off only at the end of the turn, when this thread can take it.
  scheduler_.SetAlarm(process, kNever);
  scheduler_.AdvanceTo(ReadTime(*turns_, turn_ends_));
  scheduler_.SetAlarm(process, turns_->processes[process].next_timer);
  slot.reply = 0;
  files_.RepeatLoggedTransfers();
  if (request.kind != RequestKind::kFileCall) files_.OnEndOfCall(thread);
  if (request.kind == RequestKind::kAwaitName && holder_ == thread) {
    awaited_name_ = request.name;
    return;
  }
  if (const std::optional<int> reply = ServeWithinTurn(thread, request)) {
    slot.reply = *reply;
    turns_->turn_ends = std::min(turns_->turn_ends, NextInterruption());
    if (holder_ == thread) return Resume(slot);
    return scheduler_.Yield(thread);
  }
  if (holder_ == thread) holder_.reset();
  ServeAtEndOfTurn(thread, request);
  scheduler_.AdvanceTo(Now());
  if (request.made_progress != 0) scheduler_.OnProgress(thread);
  ForgetEndedThreads();
}

std::optional<int> DeterministicServer::ServeWithinTurn(ThreadId thread,
                                                        const channel::Request& request) {
  const channel::ThreadSlot& slot = turns_->threads[thread];
  switch (request.kind) {
    case RequestKind::kServeFabric:
      while (ServeSockets(0)) continue;
      return 0;
    case RequestKind::kVerbsCall: return AnswerVerbsCall(request.token);
    case RequestKind::kFileCall: AnswerFileCall(thread); return 0;
    case RequestKind::kWriteMachineFiles: WriteMachineFiles(folder()); return 0;
    case RequestKind::kWriteHostFiles:
      CatchUp();
      kernel_.PrepareFilesOn(request.host);
      return 0;
    case RequestKind::kEscape:
      escapes_.Add(request.escape, ProgramOfThread(thread), slot);
      return 0;
    case RequestKind::kNewTemporaryName: {
      std::error_code ignored;
      names_.NoteExclusiveName(std::filesystem::read_symlink(
          Format("/proc/%d/task/%d/fd/%d", processes_.RealIdOf(processes_.ProcessOf(thread)),
                 processes_.RealThreadOf(thread), request.descriptor),
          ignored));
      return 0;
    }
    case RequestKind::kLosePages: LosePages(thread, request.loss); return 0;
    case RequestKind::kFindLockHolder:
      if (!IsLockedFromOutside(processes_.RealIdOf(processes_.ProcessOf(thread)),
                               request.descriptor, processes_.RealIds()))
        return 0;
      escapes_.Add(ProgramOfThread(thread) + " waited for a lock that was held outside the run");
      return 1;
    case RequestKind::kLongComputation:
      // A long computation is left alone where nothing else could happen meanwhile.
      if (!scheduler_.HasOtherWork(thread) && NextEvent() == kNever && !kernel_.HasPosts() &&
          !IsReadable(turns_.watch()))
        return 0;
      return std::nullopt;
    default: return std::nullopt;
  }
}

void DeterministicServer::ServeAtEndOfTurn(ThreadId thread, const channel::Request& request) {
  channel::ThreadSlot& slot = turns_->threads[thread];
  const scheduler::Wait& wait = request.wait;
  switch (request.kind) {
    case RequestKind::kWait: return ServeWait(thread, request);
    case RequestKind::kYield: break;
    case RequestKind::kEndThread:
      return processes_.OnThreadExit(thread,
                                     request.count != 0 ? std::optional(wait.futex) : std::nullopt);
    case RequestKind::kDetach:
      detached_.insert(thread);
      return SharedTurns::Release(slot, SlotState::kDetached);
    case RequestKind::kWakeFutex:
      slot.reply = scheduler_.WakeFutex(wait.futex, request.count, wait.bitset);
      slot.reply += scheduler_.RequeueFutex(wait.futex, request.requeue_to, request.requeue_count);
      break;
    case RequestKind::kStartThread:
      if (processes_.Add(request.thread)) {
        thread_preemptions_.OnChild(request.thread, thread);
      } else {
        escapes_.Add(ProgramOfThread(thread) + " made a thread that could not be followed");
      }
      break;
    case RequestKind::kPreempt: return thread_preemptions_.OnPoint(thread, request.point);
    case RequestKind::kExec: processes_.OnExec(thread); break;
    case RequestKind::kSignal:
      if (request.target > 0 && processes_.Matching(request.target).empty() &&
          turns_->IdOf(request.target) == 0)
        escapes_.Add(ProgramOfThread(thread) + " sent a signal to a process outside the run");
      // The sender may be among those who get it.
      scheduler_.Yield(thread);
      return processes_.OnSignal(request.target, request.signal,
                                 static_cast<pid_t>(request.thread));
    case RequestKind::kLongComputation:
      escapes_.Add(channel::Escape::kEndlessLoop, ProgramOfThread(thread), slot);
      slot.reply = 1;
      break;
    default: break;
  }
  scheduler_.Yield(thread);
}

void DeterministicServer::ServeWait(ThreadId thread, const channel::Request& request) {
  channel::ThreadSlot& slot = turns_->threads[thread];
  const scheduler::Wait& wait = request.wait;
  const bool is_watched = wait.call != scheduler::Wait::Call::kNone || wait.deadline != kNever;
  const Client* client =
      is_watched ? ClientOf(processes_.RealProgramOf(processes_.ProcessOf(thread))) : nullptr;
  if (client != nullptr && client->device_user) {
    if (wait.call != scheduler::Wait::Call::kNone) {
      CatchUp();
      slot.reply = watched_waits_.Interrupts(*client, slot, wait) ? 1 : 0;
      if (slot.reply != 0) return scheduler_.Yield(thread);
    }
    watched_waits_.OnBlock(thread, wait, Now());
  }
  if (wait.outside == scheduler::Wait::Outside::kOtherLock) outside_lock_waiters_.insert(thread);
  files_.OnWait(thread, std::span(turns_->awaited_files).first(request.count));
  scheduler_.Block(thread, wait);
}

void DeterministicServer::AnswerFileCall(ThreadId thread) {
  const bool is_listen = turns_->file_call.kind == channel::FileCall::Kind::kListen;
  files_.Answer(thread, turns_->file_call);
  if (!is_listen) return;
  for (sim::NodeIndex host = 0; host < kernel_.core().node_count(); ++host) {
    if (files_.Listens(host)) hosts_that_have_listened_.insert(host);
  }
}

int DeterministicServer::AnswerVerbsCall(uint64_t token) {
  channel::FileCall& buffer = turns_->file_call;
  const std::string message(buffer.bytes.data(),
                            std::min<size_t>(buffer.size, channel::kMaxMessageBytes));
  const std::optional<std::string> reply = AnswerInPlace(token, message);
  if (reply)
    buffer.size = static_cast<uint32_t>(reply->copy(buffer.bytes.data(), buffer.bytes.size()));
  return reply ? 1 : 0;
}

void DeterministicServer::AwaitName() {
  constexpr int kMillisecondsBetweenLooks = 2;
  channel::ThreadSlot& slot = turns_->threads[*holder_];
  const NameLocks::Wait wait = names_.LookAt(*awaited_name_);
  if (wait == NameLocks::Wait::kGoesOn && !holder_was_signalled_)
    return AwaitRequests(kMillisecondsBetweenLooks);
  if (wait != NameLocks::Wait::kOver) {
    escapes_.Add(channel::Escape::kSharedName, ProgramOfThread(*holder_), slot);
    turns_->shares_names = true;
  }
  awaited_name_.reset();
  Resume(slot);
}

void DeterministicServer::LosePages(ThreadId thread, const channel::PageLoss& loss) {
  // A walk of a stack takes milliseconds, and a registration cache loses pages all the time.
  constexpr int kMostLocated = 256;
  const channel::ThreadSlot& slot = turns_->threads[thread];
  Client* client = ClientOf(processes_.RealProgramOf(processes_.ProcessOf(thread)));
  if (client == nullptr) return;
  uint32_t site = 0;
  if (losses_located_ < kMostLocated) {
    ++losses_located_;
    kernel_.Serve(*client, channel::Encode(SiteOf(slot)), Descriptor());
    site = static_cast<uint32_t>(client->sites.size());
  }
  const channel::LosePages call{static_cast<sim::MrHandle>(loss.region),
                                {loss.start, loss.end - loss.start, HowOf(loss.cause)}};
  kernel_.Serve(*client, channel::Encode(call, site), Descriptor());
}

void DeterministicServer::ForgetEndedThreads() {
  if (holder_ && !processes_.Has(*holder_)) holder_.reset();
  if (!holder_) awaited_name_.reset();
  std::erase_if(detached_, [&](ThreadId thread) { return !processes_.Has(thread); });
}

void DeterministicServer::OnDeath(ProcessId process) {
  bool was_running = false;
  for (const ThreadId thread : scheduler_.ThreadsOf(process)) {
    if (thread != holder_ && !detached_.contains(thread)) continue;
    was_running = true;
    // A signal from outside the run may end a process in the middle of an exec.
    const bool was_signalled = holder_was_signalled_ || HasPendingSignal();
    if (turns_->threads[thread].is_in_exec && !processes_.HasDebugger(process) && !was_signalled)
      escapes_.Add(channel::Escape::kUncontrolledProgram, "", turns_->threads[thread]);
  }
  if (!was_running) escapes_.Add("a process was killed from outside the run");
  scheduler_.AdvanceTo(ReadTime(*turns_, turn_ends_));
  processes_.OnDeath(process);
  scheduler_.OnProgress(channel::kMaxThreads);
  ForgetEndedThreads();
}

void DeterministicServer::LookAtWallClock() {
  const Time now = CoarseWallTime();
  if (now - last_tick_ < kTick) return;
  const bool waits_for_reader = holder_ && turns_->threads[*holder_].writes_output;
  // A person at a debugger may take any time, but must not keep the run from ending.
  const bool waits_for_person = has_debugger_ && !has_sent_sigterm_;
  // A long gap means that we were stopped, as by a terminal.
  if (!waits_for_person && ((!waits_for_reader && !awaited_name_) || holder_was_signalled_))
    real_time_ += std::min<Duration>(now - last_tick_, 10 * kTick);
  const bool was_idle = std::exchange(follows_wall_clock_, false);
  if (!awaited_name_) names_.SetWaitsForOutside(waits_for_reader || was_idle || has_debugger_);
  last_tick_ = now;
  if (real_time() >= real_limit_ || HasPendingSignal()) should_return_ = true;
  if (holder_) {
    LookAtSlowHolder();
  } else {
    AwaitRequests(0);
  }
}

void DeterministicServer::LookAtSlowHolder() {
  const channel::ThreadSlot& slot = turns_->threads[*holder_];
  const ProcessId process = processes_.ProcessOf(*holder_);
  const pid_t program = processes_.RealProgramOf(process);
  const uint64_t activity = turns_granted_ + slot.calls;
  if (processes_.HasDebugger(process)) {
    has_debugger_ = true;
    // gdb and its shells take no turns, and ask by their sockets for such things as the host's
    // name.
    while (ServeSockets(0)) continue;
  }
  if (std::exchange(activity_at_last_tick_, activity) != activity || slot.writes_output ||
      awaited_name_ || processes_.HasDebugger(process)) {
    ticks_asleep_ = 0;
    return;
  }
  const char state = KernelStateOf(program, processes_.RealThreadOf(*holder_));
  if (state == 't') has_debugger_ = true;
  ticks_asleep_ = state == 'S' || state == 'T' ? ticks_asleep_ + 1 : 0;
  const bool is_blocked = ticks_asleep_ * kTick >= std::chrono::seconds(1);
  if (is_blocked && state == 'T') {
    escapes_.Add(ProgramOfThread(*holder_) +
                 " was stopped from outside the run, or by a signal other than SIGSTOP");
    Detach(*holder_);
    scheduler_.OnChildChanged();
  } else if (slot.is_in_exec && (is_blocked || IsLinkedStatically(program))) {
    escapes_.Add(channel::Escape::kUncontrolledProgram, "", slot);
    Detach(*holder_);
  } else if (is_blocked) {
    escapes_.Add(ProgramOfThread(*holder_) + " blocked in a system call that is not modelled");
    Detach(*holder_);
  }
}

void DeterministicServer::Detach(ThreadId thread) {
  SlotState running = SlotState::kRunning;
  if (!turns_->threads[thread].state.compare_exchange_strong(running, SlotState::kDetached)) return;
  detached_.insert(thread);
  holder_.reset();
  scheduler_.AdvanceTo(ReadTime(*turns_, turn_ends_));
  scheduler_.OnProgress(thread);
}

}  // namespace simverbs::server
