#include "polls.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <span>

#include "clocks.h"
#include "descriptors.h"
#include "tcp.h"

namespace simverbs::trap {
namespace {

// `for_each` calls its argument with each descriptor and its events.
template <typename ForEach>
WaitEnd AwaitDescriptors(ForEach for_each, Time deadline, SignalSet mask) {
  if (Now() >= deadline) return BlockUnlessSignalled({.deadline = deadline}, mask);
  wire::ThreadSlot& slot = ThisSlot();
  Wait wait{Wait::Kind::kDescriptors, deadline};
  // A signalfd shows the signals of whoever polls it, so simverbs-run must not, even in an epoll.
  bool can_watch = !ThisProcess().has_signalfd;
  const uint64_t key = wire::WatchKeyOf(IndexOf(slot), ++slot.watch_serial);
  size_t watched = 0;
  slot.descriptor_count = 0;
  for_each([&](int fd, int events) {
    if (slot.descriptor_count < slot.descriptors.size())
      slot.descriptors[slot.descriptor_count] = fd;
    ++slot.descriptor_count;
    if (!can_watch) return;
    epoll_event event{static_cast<uint16_t>(events) | EPOLLONESHOT, {.u64 = key}};
    // It is refused where another thread waits for the same descriptor.
    can_watch = Kernel(SYS_epoll_ctl, wire::kWatchFd, EPOLL_CTL_ADD, fd, &event) == 0;
    if (can_watch) ++watched;
  });
  if (!can_watch) wait.kind = Wait::Kind::kAnyChange;

  const WaitEnd end = BlockUnlessSignalled(wait, mask);
  for_each([&](int fd, int /*events*/) {
    if (watched == 0) return;
    --watched;
    Kernel(SYS_epoll_ctl, wire::kWatchFd, EPOLL_CTL_DEL, fd, nullptr);
  });
  return end;
}

// What poll, select and epoll_wait have in common. `attempt` makes the call with no wait.
template <typename Attempt, typename ForEach>
long AwaitEvents(Call& call, std::optional<Time> deadline, const SignalSet* own_mask,
                 Attempt attempt, ForEach for_each) {
  if (!deadline) return -EINVAL;
  const SignalSet mask = own_mask != nullptr ? *own_mask : MaskIn(call.context);
  const bool may_wait = *deadline > Now();
  while (true) {
    if (const long ready = attempt(); ready != 0) return ready;
    const WaitEnd end = AwaitDescriptors(for_each, *deadline, mask);
    if (end == WaitEnd::kSignalled) return own_mask != nullptr ? TakeSignalsUnder(mask) : -EINTR;
    if (end != WaitEnd::kTimedOut) continue;
    if (!may_wait) call.cost = Call::Cost::kEmptyPoll;
    return 0;
  }
}

Time DeadlineAfterMilliseconds(int milliseconds) {
  return milliseconds < 0 ? kNever : Now() + std::chrono::milliseconds(milliseconds);
}

Duration TimeLeft(Time deadline) { return std::max(deadline - Now(), Duration::zero()); }

long Poll(Call& call, std::optional<Time> deadline, const SignalSet* mask) {
  const std::span entries(call.Get<pollfd*>(0), call.Get<unsigned>(1));
  const auto attempt = [&] {
    const long ready = Kernel(SYS_poll, entries.data(), entries.size(), 0);
    if (ready <= 0) return ready;
    for (pollfd& entry : entries)
      entry.revents = static_cast<short>(MendTcpEvents(entry.fd, entry.revents));
    return ready;
  };
  return AwaitEvents(call, deadline, mask, attempt, [&](auto visit) {
    for (const pollfd& entry : entries) {
      if (entry.fd >= 0) visit(entry.fd, entry.events);
    }
  });
}

long Select(Call& call, std::optional<Time> deadline, const SignalSet* mask) {
  constexpr int kMostDescriptors = 8192;
  constexpr std::array<int, 3> kEventsOfSet = {POLLIN, POLLOUT, POLLPRI};
  const int count = std::min(call.Get<int>(0), kMostDescriptors);
  if (count < 0) return -EINVAL;
  const size_t bytes = (static_cast<size_t>(count) + 7) / 8;
  std::array<std::array<uint8_t, kMostDescriptors / 8>, 3> wanted;
  const auto set = [&](size_t i) { return call.Get<uint8_t*>(i + 1); };
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (set(i) != nullptr) std::memcpy(wanted[i].data(), set(i), bytes);
  }
  const auto restore_sets = [&] {
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (set(i) != nullptr) std::memcpy(set(i), wanted[i].data(), bytes);
    }
  };
  const auto attempt = [&] {
    restore_sets();
    timeval no_wait{};
    return Kernel(SYS_select, count, set(0), set(1), set(2), &no_wait);
  };
  const long result = AwaitEvents(call, deadline, mask, attempt, [&](auto visit) {
    for (int fd = 0; fd < count; ++fd) {
      int events = 0;
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (set(i) != nullptr && (wanted[i][fd / 8] >> fd % 8 & 1) != 0) events |= kEventsOfSet[i];
      }
      if (events != 0) visit(fd, events);
    }
  });
  if (result < 0) restore_sets();
  return result;
}

long SelectWithTimeval(Call& call) {
  auto* length = call.Get<timeval*>(4);
  if (length == nullptr) return Select(call, kNever, nullptr);
  const std::optional<Duration> time = ToDuration(*length);
  if (!time) return -EINVAL;
  const Time deadline = After(Now(), *time);
  const long result = Select(call, deadline, nullptr);
  *length = ToTimeval(TimeLeft(deadline));
  return result;
}

// ppoll and pselect say how much of their time is left.
long WithTimespec(Call& call, timespec* length, const SignalSet* mask, decltype(&Poll) wait) {
  const std::optional<Time> deadline = DeadlineAfter(length);
  const long result = wait(call, deadline, mask);
  if (length != nullptr && deadline) *length = ToTimespec(TimeLeft(*deadline));
  return result;
}

// An event has only the program's data. The lines are "tfd: 5 events: 19 data: 7f00 ...".
int DescriptorOf(int epoll, uint64_t data) {
  int found = -1;
  ForEachLine(Text<64>("/proc/thread-self/fdinfo/", epoll).c_str(), [&](std::string_view line) {
    if (!TakePrefix(line, "tfd:")) return true;
    const auto fd = static_cast<int>(TakeNumber(line));
    TakeUntil(line, ':');
    TakeUntil(line, ':');
    if (TakeNumber(line, 16) == data) found = fd;
    return found < 0;
  });
  return found;
}

long WaitOnEpoll(Call& call, std::optional<Time> deadline, const SignalSet* mask) {
  const int epoll = call.Get<int>(0);
  auto* events = call.Get<epoll_event*>(1);
  const auto attempt = [&] {
    const long ready = Kernel(SYS_epoll_wait, epoll, events, call.Get<int>(2), 0);
    for (long i = 0; i < ready; ++i) {
      if ((events[i].events & EPOLLHUP) == 0) continue;
      events[i].events = MendTcpEvents(DescriptorOf(epoll, events[i].data.u64),
                                       static_cast<int>(events[i].events));
    }
    return ready;
  };
  return AwaitEvents(call, deadline, mask, attempt, [&](auto visit) { visit(epoll, POLLIN); });
}

}  // namespace

WaitEnd AwaitDescriptor(const Call& call, int fd, int events, Time deadline) {
  const SignalSet mask = MaskIn(call.context);
  const wire::FileIdentity before = IdentityOf(fd);
  WaitEnd end = AwaitDescriptors([&](auto visit) { visit(fd, events); }, deadline, mask);
  if (IdentityOf(fd) == before) return end;
  while (end == WaitEnd::kLookAgain)
    end = BlockUnlessSignalled({Wait::Kind::kDescriptors, deadline}, mask);
  return end;
}

Result PerformPollCall(Call& call) {
  switch (call.number) {
    case SYS_poll: return Poll(call, DeadlineAfterMilliseconds(call.Get<int>(2)), nullptr);
    case SYS_ppoll:
      return WithTimespec(call, call.Get<timespec*>(2), call.Get<const SignalSet*>(3), Poll);
    case SYS_select: return SelectWithTimeval(call);
    case SYS_pselect6: {
      const auto* mask = call.Get<const SignalSet* const*>(5);
      return WithTimespec(call, call.Get<timespec*>(4), mask != nullptr ? *mask : nullptr, Select);
    }
    case SYS_epoll_wait:
      return WaitOnEpoll(call, DeadlineAfterMilliseconds(call.Get<int>(3)), nullptr);
    case SYS_epoll_pwait:
      return WaitOnEpoll(call, DeadlineAfterMilliseconds(call.Get<int>(3)),
                         call.Get<const SignalSet*>(4));
    case SYS_epoll_pwait2:
      return WaitOnEpoll(call, DeadlineAfter(call.Get<const timespec*>(3)),
                         call.Get<const SignalSet*>(4));
    default: return std::nullopt;
  }
}

}  // namespace simverbs::trap
