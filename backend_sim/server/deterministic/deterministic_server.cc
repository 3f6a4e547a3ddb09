#include "deterministic/deterministic_server.h"

#include <ifaddrs.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <functional>
#include <memory>
#include <utility>

#include "deterministic/counter_trap.h"
#include "deterministic/outsiders.h"
#include "deterministic/stacks.h"
#include "deterministic/thread_report.h"

namespace simverbs::server {
namespace {

// Handing a turn to another core takes several times as long, and only one thread runs anyway.
void StayOnThisProcessor() {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(sched_getcpu(), &only);
  sched_setaffinity(0, sizeof only, &only);
}

linux_model::Hosts HostsOf(const sim::Core& core) {
  linux_model::Hosts hosts;
  for (sim::DeviceIndex index = 0; index < core.device_count(); ++index) {
    const sim::DeviceView& device = core.device(index);
    for (const Gid& ip : device.port.addresses) hosts.AddAddress(device.node->index, ip);
  }
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return hosts;
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    if (const auto address = SocketAddress::FromSockaddr(each->ifa_addr))
      hosts.AddAddress(linux_model::kEveryHost, address->ip);
  }
  freeifaddrs(interfaces);
  return hosts;
}

void ListHosts(const Settings& settings, const sim::Core& core, channel::Turns& turns) {
  settings.host_names.copy(turns.host_names.data(), turns.host_names.size() - 1);
  turns.host_count = core.node_count();
  for (sim::NodeIndex host = 0; host < core.node_count(); ++host) {
    const Gid& ip = core.device(core.node(host).devices.front()).port.addresses.front();
    std::array<uint8_t, 4>& ipv4 = turns.host_addresses.at(host);
    std::copy(ip.end() - ipv4.size(), ip.end(), ipv4.begin());
  }
}

}  // namespace

std::unique_ptr<Server> MakeDeterministicServer(const Settings& given, Claims claims) {
  const bool has_fixed_addresses = CanFixAddresses();
  Settings settings = given;
  // A run with a schedule replays one of a search, whose posts are all calls.
  if (settings.schedule) settings.answers_every_post = true;
  settings.traces_addresses = has_fixed_addresses;
  auto server =
      std::make_unique<DeterministicServer>(settings, std::move(claims), has_fixed_addresses);
  if (!server->ok()) return nullptr;
  return server;
}

DeterministicServer::DeterministicServer(const Settings& settings, Claims claims,
                                         bool has_fixed_addresses)
    : SocketServer(settings, std::move(claims), channel::kStableFolder),
      has_fixed_addresses_(has_fixed_addresses),
      fabric_slack_(settings.answers_every_post ? Duration::zero() : channel::kFabricSlack),
      turns_(folder(), settings.seed, loopback_net(), names_),
      turn_poller_(epoll_create1(EPOLL_CLOEXEC)),
      scheduler_(settings.schedule ? scheduler::Scheduler() : scheduler::Scheduler(settings.seed)),
      files_(HostsOf(kernel_.core()), paths_, turns_->files, scheduler_,
             std::bind_front(&ProcessTable::SignalOwner, &processes_),
             {static_cast<uint32_t>(kernel_.core().node(0).devices.size()),
              [this](uint32_t host, const channel::Netlink& call) {
                CatchUp();
                return kernel_.AnswerNetlinkOn(host, call);
              }}),
      tracker_(settings.schedule.value_or(scheduler::Schedule())),
      preemption_log_(*turns_, scheduler_, settings.explains),
      processes_(*turns_, scheduler_, turn_poller_.get(), [this](ThreadId thread) {
        thread_preemptions_.OnEnd(thread);
        files_.OnEndOfCall(thread);
      }) {
  if (settings.schedule) late_adapters_.emplace(kernel_, tracker_, preemption_log_);
  // Each write is an edge, so the doorbell is never read.
  epoll_event ring{EPOLLIN | EPOLLET, {.u64 = channel::kMaxProcesses}};
  epoll_ctl(turn_poller_.get(), EPOLL_CTL_ADD, turns_.doorbell(), &ring);
  kernel_.core().AddObserver(trace_hasher_);
  ListHosts(settings, kernel_.core(), *turns_);
  StayOnThisProcessor();
}

pid_t DeterministicServer::Fork(const std::string& name) {
  newest_ = turns_.NewProcess();
  if (newest_ == nullptr) return -1;
  channel::ProcessSlot& process = turns_->processes[newest_->process];
  const pid_t child = fork();
  if (child == 0) turns_.PrepareChild(files_.placeholders().receiver());
  if (child < 0) newest_->in_use = process.in_use = false;
  if (child <= 0) return child;
  newest_->real_id = process.real_id = turns_->real_ids[process.id - channel::kFirstId] = child;
  const auto thread = static_cast<ThreadId>(newest_ - turns_->threads.data());
  if (processes_.Add(thread)) {
    thread_preemptions_.OnRoot(thread, name);
  } else {
    kill(child, SIGKILL);
  }
  is_deadlocked_ = false;
  return child;
}

void DeterministicServer::BeforeExec(const std::string& program) {
  SharedTurns::AwaitRelease(*newest_);
  SharedTurns::PrepareOutput(turns_->processes[newest_->process]);
  newest_->subject = {};
  program.copy(newest_->subject.data(), newest_->subject.size() - 1);
  newest_->is_in_exec = true;
}

void DeterministicServer::Signal(pid_t pid, int signal) {
  if (!ProcessTable::MustSend(signal) || processes_.Matching(pid).empty()) kill(pid, signal);
  holder_was_signalled_ = true;
  if (signal == SIGTERM) has_sent_sigterm_ = true;
  processes_.OnSignal(pid, signal);
  ForgetEndedThreads();
  is_deadlocked_ = false;
}

void DeterministicServer::NoteOutsideSignal(const std::string& name) {
  escapes_.Add(name + " came from outside the run");
  Signal(-getpgrp(), 0);
}

channel::Snapshot DeterministicServer::Inspect(bool with_waits) {
  channel::Snapshot snapshot = SocketServer::Inspect(with_waits);
  for (channel::HostStatus& status : snapshot.hosts) {
    status.listens |= files_.Listens(status.host);
    status.has_listened |= hosts_that_have_listened_.contains(status.host);
  }
  snapshot.has_ip_traffic = paths_.is_in_use();
  return snapshot;
}

std::vector<HostEvent> DeterministicServer::TakeHostEvents() {
  if (holder_) return {};
  std::vector<HostEvent> events = SocketServer::TakeHostEvents();
  for (const HostEvent& event : events) {
    if (event.kind == HostEvent::Kind::kKill) hosts_that_have_listened_.erase(event.host);
  }
  return events;
}

channel::Holdings DeterministicServer::Holdings() const {
  channel::Holdings holdings = SocketServer::Holdings();
  for (sim::NodeIndex host = 0; host < kernel_.core().node_count(); ++host) {
    if (files_.HasDeadPeer(host))
      holdings.hosts_with_dead_peers.push_back(kernel_.core().node(host).name);
  }
  return holdings;
}

std::map<pid_t, sim::NodeIndex> DeterministicServer::HostsOfProcesses() const {
  std::map<pid_t, sim::NodeIndex> hosts = SocketServer::HostsOfProcesses();
  for (const ProcessId process : processes_.All()) {
    const uint32_t host = turns_->processes[process].host_in_outages;
    if (host < kernel_.core().node_count()) hosts.emplace(processes_.RealIdOf(process), host);
  }
  return hosts;
}

int DeterministicServer::ShownPid(int pid) const {
  const int id = turns_->IdOf(pid);
  return id != 0 ? id : pid;
}

bool DeterministicServer::IsBusy(pid_t group) const {
  return std::ranges::any_of(processes_.Matching(-group), [&](ProcessId process) {
    return std::ranges::any_of(scheduler_.ThreadsOf(process), [&](ThreadId thread) {
      const scheduler::Wait* wait = scheduler_.WaitOf(thread);
      return wait == nullptr || wait->kind == scheduler::Wait::Kind::kHeld;
    });
  });
}

std::vector<std::string> DeterministicServer::DescribeThreads() const {
  std::vector<std::string> lines;
  for (const ProcessId process : processes_.All()) {
    const std::vector<std::string> own = DescribeProcess(*turns_, scheduler_, process);
    lines.insert(lines.end(), own.begin(), own.end());
  }
  return lines;
}

std::vector<std::string> DeterministicServer::FunctionsOfThreads() const {
  std::set<std::string> functions;
  for (const ProcessId process : processes_.All()) {
    for (const ThreadId thread : scheduler_.ThreadsOf(process))
      functions.insert(FunctionOf(turns_->threads[thread]));
  }
  functions.erase("");
  return {functions.begin(), functions.end()};
}

std::vector<channel::CallStack> DeterministicServer::StacksOf(pid_t process) const {
  std::vector<channel::CallStack> stacks;
  for (const ProcessId each : processes_.Matching(process)) {
    for (const ThreadId thread : scheduler_.ThreadsOf(each))
      stacks.push_back(FramesOf(turns_->threads[thread]));
  }
  return stacks;
}

Repeatability DeterministicServer::Summarise() const {
  Repeatability run{sim::Mix(sim::Mix(scheduler_.hash()) + trace_hasher_.hash()), scheduler_.now(),
                    has_fixed_addresses_, escapes_.all()};
  if (!late_adapters_) return run;
  thread_preemptions_.NoteCounts();
  late_adapters_->NoteCounts();
  run.points = tracker_.Counts();
  run.preemptions_made = tracker_.Made();
  run.steps = preemption_log_.steps();
  return run;
}

// The fabric's time starts with the first call of a verb, or the first packet between two hosts.
void DeterministicServer::CatchUp() {
  if (paths_.is_in_use()) kernel_.StartClock();
  if (!kernel_.has_clock_started()) return;
  if (!origin_) {
    origin_ = Now();
    kernel_.SetEpoch(channel::kTimeOfDayAtStart + Now());
  }
  kernel_.TakePosts([this](Time posted) {
    kernel_.core().RunUntil(std::clamp(posted, *origin_, Now()) - *origin_);
  });
  kernel_.core().RunUntil(Now() - *origin_);
  kernel_.Publish();
}

Time DeterministicServer::NextFabricEvent() {
  return origin_ ? After(*origin_, kernel_.core().NextEventTime()) : kNever;
}

Time DeterministicServer::NextInterruption() {
  // A thread whose host has been struck must not go on.
  if (kernel_.host_faults().has_changes()) return Now();
  return std::min(After(NextFabricEvent(), fabric_slack_),
                  After(files_.NextEventTime(), channel::kFileEventSlack));
}

void DeterministicServer::TakeNews() {
  if (std::exchange(deliveries_seen_, kernel_.deliveries()) != kernel_.deliveries()) {
    scheduler_.OnFabricEvent();
    for (const pid_t pid : kernel_.TakeProcessesWithNews()) {
      for (const ProcessId process : processes_.Matching(pid)) scheduler_.OnNews(process);
    }
  }
  std::array<epoll_event, 64> events;
  for (int count = events.size(); count == events.size();) {
    count = epoll_wait(turns_.watch(), events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) {
      const auto thread = static_cast<ThreadId>(events[i].data.u64);
      if (processes_.Has(thread) &&
          events[i].data.u64 == channel::WatchKeyOf(thread, turns_->threads[thread].watch_serial))
        scheduler_.OnDescriptorsReady(thread);
    }
  }
}

// Takes in all that the last turn has brought about.
void DeterministicServer::Settle() {
  CatchUp();
  while (ServeSockets(0)) continue;
  CatchUp();
  files_.CatchUp();
  outages_.CatchUp();
  TakeNews();
}

void DeterministicServer::Grant(const scheduler::Turn& turn, Time end) {
  channel::ThreadSlot& slot = turns_->threads[turn.thread];
  thread_preemptions_.OnTurn(turn.thread);
  watched_waits_.OnTurn(turn.thread, Now());
  turns_->now = Now();
  turns_->turn_ends = turn_ends_ = std::min({turn.ends, NextInterruption(), end});
  turns_->holder = turn.thread;
  slot.why = turn.why;
  holder_ = turn.thread;
  is_deadlocked_ = holder_was_signalled_ = false;
  ++turns_granted_;
  Resume(slot);
}

// A trace on stdout must come between the same lines of the program's output in every run.
void DeterministicServer::Resume(channel::ThreadSlot& slot) {
  FlushStreams();
  CounterTrap::Set();
  SharedTurns::Release(slot);
}

bool DeterministicServer::WaitsForOutsideLock() {
  std::erase_if(outside_lock_waiters_, [&](ThreadId thread) {
    const scheduler::Wait* wait = scheduler_.WaitOf(thread);
    return wait == nullptr || wait->outside != scheduler::Wait::Outside::kOtherLock;
  });
  return !outside_lock_waiters_.empty();
}

bool DeterministicServer::WaitsForOutsider(ThreadId thread) {
  const scheduler::Wait* wait = scheduler_.WaitOf(thread);
  if (wait == nullptr) return false;
  const channel::ThreadSlot& slot = turns_->threads[thread];
  const pid_t process = processes_.RealIdOf(processes_.ProcessOf(thread));
  const std::vector<pid_t> members = processes_.RealIds();
  if (wait->outside == scheduler::Wait::Outside::kOwnLock)
    return IsLockedFromOutside(process, slot.descriptors[0], members);
  if (wait->outside == scheduler::Wait::Outside::kFifo) {
    escapes_.Add(ProgramOfThread(thread) + " waited for a process outside the run to open a FIFO");
    return true;
  }
  const size_t count = std::min<size_t>(slot.descriptor_count, slot.descriptors.size());
  return std::ranges::any_of(std::span(slot.descriptors).first(count),
                             [&](int fd) { return LeadsOutside(*turns_, process, fd, members); });
}

// No thread is ready. Time jumps to the first thing that a thread may notice.
void DeterministicServer::PassIdleTime(Time end) {
  const bool is_stuck = scheduler_.IsStuck() && NextEvent() == kNever;
  const Time until = std::min({scheduler_.NextDeadline(), files_.NextEventTime(), end});
  if (!detached_.empty() || escapes_.InvolveOutsiders(turns_.watch(), real_time_))
    return FollowWallClock(std::min(until, NextFabricEvent()));
  // Where nothing in the run is due, a wait for an outsider's lock takes no virtual time.
  if (WaitsForOutsideLock())
    return FollowWallClock(is_stuck ? kNever : std::min(until, NextFabricEvent()));
  // Serve calls of one tick or less come from start-up and shutdown, so they report no deadlock.
  const bool would_be_deadlock = is_stuck && end - Now() > kTick;
  if (would_be_deadlock && std::ranges::any_of(processes_.AllThreads(), [&](ThreadId thread) {
        return WaitsForOutsider(thread);
      }))
    return FollowWallClock(until);
  if (is_stuck && (!std::exchange(is_deadlocked_, true) || end == kNever)) {
    should_return_ = true;
    return;
  }
  constexpr int kMostEventsAtOnce = 4096;
  for (int i = 0; i < kMostEventsAtOnce && kernel_.deliveries() == deliveries_seen_; ++i) {
    if (kernel_.host_faults().has_changes()) return;
    const Time next = NextFabricEvent();
    if (next > until || next == kNever)
      return scheduler_.AdvanceTo(until == kNever ? Now() : until);
    scheduler_.AdvanceTo(next);
    kernel_.core().RunUntil(next - *origin_);
  }
}

// Something outside the run may act at any moment, so virtual time passes only as real time does,
// and not at all if nothing is due.
void DeterministicServer::FollowWallClock(Time until) {
  const Time start = WallTime();
  const timespec length{0, std::clamp<Duration>(until - Now(), {}, kTick).count()};
  std::array<pollfd, 3> sources = {
      {{turn_poller_.get(), POLLIN, 0}, {turns_.watch(), POLLIN, 0}, {poller(), POLLIN, 0}}};
  ppoll(sources.data(), sources.size(), &length, nullptr);
  if (until != kNever) scheduler_.AdvanceTo(std::min(until, Now() + (WallTime() - start)));
  follows_wall_clock_ = true;
  AwaitRequests(0);
  scheduler_.OnProgress(channel::kMaxThreads);
  scheduler_.OnChildChanged();
}

void DeterministicServer::Serve(Duration time) {
  const CounterTrap counter_trap;
  const Time end = After(Now(), time);
  should_return_ = real_time() >= real_limit_;
  while (true) {
    if (!holder_) Settle();
    if (std::exchange(deaths_seen_, processes_.deaths()) != processes_.deaths()) break;
    if (should_return_ || (!holder_ && (Now() >= end || kernel_.host_faults().has_events()))) break;
    if (holder_ && awaited_name_) {
      AwaitName();
    } else if (holder_) {
      AwaitRequests(kTick.count());
    } else if (const std::optional<scheduler::Turn> turn = scheduler_.NextTurn()) {
      Grant(*turn, end);
    } else {
      PassIdleTime(end);
    }
    LookAtWallClock();
  }
  FlushStreams();
}

}  // namespace simverbs::server
