#include "simverbs/server/server.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "kernel.h"
#include "simverbs/errno_names.h"
#include "simverbs/wire/socket.h"

namespace simverbs::server {
namespace {

using WallClock = std::chrono::steady_clock;

// Events run this far ahead of the wall clock. So a short transfer is over by the program's next
// call, however fast the machine, and one thread alone sees the same order in every run.
constexpr Duration kLead = std::chrono::microseconds(100);
// So many events are run before a call is answered, which is all that a small message takes. The
// caller is asleep meanwhile, so we have a processor even where every other process spins.
constexpr int kEventsBeforeReply = 16;
constexpr int kEventsPerTurn = 4096;
constexpr Duration kTimeAwake = std::chrono::microseconds(50);
constexpr Duration kSlowYield = std::chrono::microseconds(500);
constexpr Duration kTimeWithoutYields = std::chrono::milliseconds(100);

// Takes the first 127.x.y.0/23 from 127.64.0.0 on that no other fabric has. The lock is a socket's
// name.
std::optional<uint16_t> ClaimLoopbackNet(Descriptor& lock) {
  lock = Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  for (uint16_t net = 64 << 8; lock.valid() && net < 128 << 8; net += 2) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "simverbs-loopback-%u", net);
    if (bind(lock.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
      return net;
  }
  return std::nullopt;
}

class SocketServer final : public Server {
 public:
  SocketServer(const Settings& settings, std::string folder, Descriptor net_lock,
               uint16_t loopback_net)
      : folder_(std::move(folder)),
        net_lock_(std::move(net_lock)),
        kernel_(settings, folder_, loopback_net),
        streams_{settings.trace, settings.pcap} {
    Add(timer_.get(), Source::kTimer);
  }

  ~SocketServer() override {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  bool ok() const { return kernel_.ok() && poller_.valid() && timer_.valid(); }

  const std::string& folder() const override { return folder_; }
  void AddListener(int fd) override { Add(listeners_.emplace_back(fd).get(), Source::kListener); }
  void Watch(int fd) override { Add(fd, Source::kWatched); }
  wire::Snapshot Inspect(bool with_waits) override { return kernel_.Inspect(0, with_waits); }
  void ForgiveLeaks() override { kernel_.ForgiveLeaks(0); }
  size_t guests() const override { return kernel_.guests(); }

  void Serve(Duration time) override {
    const Time start = WallClock::now().time_since_epoch();
    const Time end = After(start, time);
    should_return_ = false;
    do {
      CatchUp(kEventsPerTurn);
      SetTimer(end);
      for (std::ostream* stream : streams_) {
        if (stream != nullptr) stream->flush();
      }
      std::array<epoll_event, 32> events;
      const int count =
          epoll_wait(poller_.get(), events.data(), events.size(), MaySleep() ? -1 : 0);
      for (int i = 0; i < count; ++i)
        OnReady(static_cast<Source>(events[i].data.u64 >> 32),
                static_cast<int>(events[i].data.u64));
    } while (!should_return_ && WallClock::now().time_since_epoch() < end);
    CatchUp(kEventsPerTurn);
  }

 private:
  enum class Source : uint32_t { kTimer, kWatched, kListener, kCalls, kDeath };

  struct Connection {
    Descriptor socket;
    Descriptor death;  // A pidfd, where the kernel has them.
    Client* client = nullptr;
  };

  void Add(int fd, Source source, std::optional<int> key = std::nullopt) {
    epoll_event event{EPOLLIN, {}};
    event.data.u64 =
        uint64_t{static_cast<uint32_t>(source)} << 32 | static_cast<uint32_t>(key.value_or(fd));
    epoll_ctl(poller_.get(), EPOLL_CTL_ADD, fd, &event);
  }

  // A child that is not yet past its exec shares our descriptors, so closing one does not end its
  // events.
  void Remove(const Descriptor& file) {
    epoll_ctl(poller_.get(), EPOLL_CTL_DEL, file.get(), nullptr);
  }

  void OnReady(Source source, int fd) {
    if (source == Source::kWatched) should_return_ = true;
    if (source == Source::kListener) Accept(fd);
    if (source == Source::kTimer) {
      timer_due_ = Time::zero();
      uint64_t expirations = 0;
      if (read(fd, &expirations, sizeof expirations) < 0) return;
    }
    const auto found = connections_.find(fd);
    if (found == connections_.end()) return;
    if (source == Source::kCalls) Answer(found->second);
    if (source == Source::kDeath) OnDeath(found->second);
  }

  void Accept(int listener) {
    Descriptor socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.valid() && (errno == EMFILE || errno == ENFILE)) {
      // The spare lets us turn the process away, where it would otherwise wait for ever and we
      // would spin.
      spare_ = Descriptor();
      close(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
      spare_ = Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC));
    }
    const std::optional<int> pid = socket.valid() ? wire::PeerOf(socket.get()) : std::nullopt;
    if (!pid) return;
    const int fd = socket.get();
    Connection& connection = connections_[fd];
    connection = {std::move(socket), Descriptor(static_cast<int>(syscall(SYS_pidfd_open, *pid, 0))),
                  &kernel_.Connect(*pid)};
    Add(fd, Source::kCalls);
    if (connection.death.valid()) Add(connection.death.get(), Source::kDeath, fd);
  }

  // As in the kernel, its objects live on while a child that it forked has its descriptors.
  void OnDeath(Connection& connection) {
    if (connection.client->memory) connection.client->memory->ForgetPid();
    Remove(connection.death);
    connection.death = Descriptor();
  }

  void Answer(Connection& connection) {
    const wire::Received call = wire::Receive(connection.socket.get(), buffer_, false);
    if (call.error == EAGAIN) return;
    CatchUp(kEventsPerTurn);
    if (kernel_.RingHeldDoorbells(*connection.client, call.message)) CatchUp(kEventsPerTurn);
    if (call.error != 0) return Drop(connection);

    const Kernel::Reply reply =
        kernel_.Serve(*connection.client, call.message, Descriptor(call.fd));
    CatchUp(kEventsBeforeReply);
    if (reply.is_needless) return;
    // A client that does not read its replies is not waited for.
    if (reply.bytes.empty() || !wire::Send(connection.socket.get(), reply.bytes, reply.fd, false))
      Drop(connection);
  }

  void Drop(Connection& connection) {
    kernel_.Disconnect(*connection.client);
    Remove(connection.socket);
    Remove(connection.death);
    connections_.erase(connection.socket.get());
    should_return_ = true;
  }

  // Waking us costs more than a post does, so after a post we stay awake for a moment, and only
  // yield. But a program that spins on its memory then keeps the processor for a whole time slice,
  // where it would have been preempted for a sleeper. So after a slow yield we go back to sleeping.
  bool MaySleep() {
    if (kernel_.HasPosts()) return false;
    const Time now = WallClock::now().time_since_epoch();
    if (now - last_post_ > kTimeAwake || now < no_yields_until_) return kernel_.PrepareToSleep();
    sched_yield();
    if (WallClock::now().time_since_epoch() - now > kSlowYield)
      no_yields_until_ = now + kTimeWithoutYields;
    return false;
  }

  void CatchUp(int most_events) {
    if (!kernel_.used()) return;
    sim::Core& core = kernel_.core();
    const Time now = WallClock::now().time_since_epoch();
    if (!origin_) origin_ = now;
    const Time wall = now - *origin_;
    // A post is from just now, and yet comes before any event that is due.
    core.RunUntil(std::min(wall, core.NextEventTime() - Duration(1)));
    if (kernel_.TakePosts()) last_post_ = now;
    int events = 0;
    while (events < most_events && core.RunNextEvent(wall + kLead)) ++events;
    if (events < most_events) {
      core.RunUntil(wall);
    } else if (core.now() < wall && most_events == kEventsPerTurn) {
      *origin_ += wall - core.now();  // The machine cannot keep up, so virtual time slips.
    }
    kernel_.SetEpoch(*origin_ + time_of_day_offset_);
    kernel_.Publish();
  }

  // The timer is left alone while its time only moves away, which saves a system call for each
  // call.
  void SetTimer(Time end) {
    const Time next_event =
        origin_ ? After(*origin_, kernel_.core().NextEventTime()) - kLead : kNever;
    const Time due = std::min(next_event, end);
    if (timer_due_ != Time::zero() && timer_due_ <= due) return;
    timer_due_ = due;
    const itimerspec when{{}, {due.count() / 1'000'000'000, due.count() % 1'000'000'000}};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &when, nullptr);
  }

  const std::string folder_;
  const Descriptor net_lock_;
  Kernel kernel_;
  const std::array<std::ostream*, 2> streams_;

  const Descriptor poller_{epoll_create1(EPOLL_CLOEXEC)};
  const Descriptor timer_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  Descriptor spare_{open("/dev/null", O_RDONLY | O_CLOEXEC)};
  std::vector<Descriptor> listeners_;
  std::map<int, Connection> connections_;
  std::vector<char> buffer_ = std::vector<char>(wire::kMaxMessageBytes);

  // Read once, so that the timestamps of completions stay in order when the machine's clock is set.
  const Duration time_of_day_offset_ =
      std::chrono::system_clock::now().time_since_epoch() - WallClock::now().time_since_epoch();
  std::optional<Time> origin_;  // When virtual time was 0, on the wall clock.
  Time timer_due_{};            // 0 while it is not set.
  Time last_post_{};
  Time no_yields_until_{};
  bool should_return_ = false;
};

}  // namespace

std::unique_ptr<Server> Server::Start(const Settings& settings, std::string& why) {
  const auto fail = [&](const std::string& what) {
    why = what + ": " + DescribeErrno(errno);
    return nullptr;
  };
  Descriptor net_lock;
  const std::optional<uint16_t> loopback_net = ClaimLoopbackNet(net_lock);
  if (!loopback_net) return fail("cannot claim loopback addresses for the fabric");
  const char* temporary = std::getenv("TMPDIR");
  std::error_code ignored;
  std::string folder =
      std::filesystem::absolute(temporary != nullptr && *temporary != '\0' ? temporary : "/tmp",
                                ignored) /
      "simverbs-run.XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return fail("cannot make " + folder);

  auto server =
      std::make_unique<SocketServer>(settings, folder, std::move(net_lock), *loopback_net);
  if (!server->ok()) return fail("cannot start the fabric");
  const int listener = wire::Listen(folder + wire::kSocketFile);
  if (listener < 0) return fail("cannot listen in " + folder);
  server->AddListener(listener);
  return server;
}

}  // namespace simverbs::server
