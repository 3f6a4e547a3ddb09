#include "session.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "call_site.h"
#include "own_server.h"
#include "simverbs/errno_names.h"
#include "simverbs/text/words.h"

namespace simverbs::preload {
namespace {

// What only a Session may touch. It is never destroyed, because exit handlers make verbs calls.
struct Shared {
  std::mutex mutex;
  bool tried = false;
  wire::Hello::Reply fabric;
  std::map<CallStack, std::pair<uint32_t, bool>> sites;
  std::array<char, wire::kMaxMessageBytes> buffer;
};

Shared& TheShared() {
  alignas(Shared) static std::byte storage[sizeof(Shared)];
  static Shared& shared = *new (storage) Shared;
  return shared;
}

void Complain(const std::string& text) {
  std::fprintf(stderr, "simverbs: %s: %s\n", program_invocation_short_name, text.c_str());
}

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// kNoHost for all. Nothing, after a complaint, for a value that names no host.
std::optional<sim::HostIndex> ChosenHost() {
  const std::string name = Lower(Variable(wire::kHostVariable));
  if (name.empty()) return sim::kNoHost;
  std::optional<uint64_t> number;
  if (name == "rank") {
    for (const char* variable : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
      if (!number) number = ParseInteger(Variable(variable));
    }
    // This is the launcher itself.
    if (!number) return sim::kNoHost;
  } else if (name.starts_with("host")) {
    number = ParseInteger(name.substr(4));
  }
  if (number && *number < sim::kNoHost) return static_cast<sim::HostIndex>(*number);
  Complain(std::string(wire::kHostVariable) + " is " + Quote(name) +
           "; expected host0, host1, ... or rank");
  return std::nullopt;
}

// Out of the way of the numbers that programs choose for themselves.
int MoveHigh(int fd) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const int high =
      fcntl(fd, F_DUPFD_CLOEXEC, static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1024) * 7 / 8));
  if (high < 0) return fd;
  close(fd);
  return high;
}

std::string WhyRefused(int error, sim::HostIndex host) {
  if (error == EPROTO) return "the fabric is served by another release of simverbs-run";
  if (error != ENXIO) return "cannot join the fabric: " + DescribeErrno(error);
  return "the fabric has no host" + std::to_string(host) + "; give simverbs-run --devices " +
         std::to_string(host + 1);
}

// Where this fails the process sees no device.
void Connect(Shared& shared) {
  const std::optional<sim::HostIndex> host = ChosenHost();
  if (!host) return;
  std::string folder(Variable(wire::kFolderVariable));
  if (folder.empty()) folder = StartOwnServer();
  const int socket = wire::Connect(folder + wire::kSocketFile);
  if (socket < 0)
    return Complain("cannot reach the fabric, so there is no device: " + DescribeErrno(errno));

  const wire::Hello hello{
      .build = wire::BuildName(),
      .program = program_invocation_short_name,
      .host = *host,
      .command = static_cast<uint32_t>(ParseInteger(Variable(wire::kCommandVariable)).value_or(0)),
      .parent_token = shared.fabric.token,
      .probe_address = reinterpret_cast<uintptr_t>(&shared.tried)};
  const int memory = open("/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
  auto answer = wire::Ask<wire::Hello>(socket, shared.buffer, wire::Encode(hello), memory);
  if (memory >= 0) close(memory);
  if (answer.error == 0 && connection.board == nullptr) {
    void* board = mmap(nullptr, sizeof(wire::Board), PROT_READ, MAP_SHARED, answer.fd, 0);
    if (board == MAP_FAILED) answer.error = errno;
    if (board != MAP_FAILED) connection.board = static_cast<wire::Board*>(board);
  }
  if (answer.fd >= 0) close(answer.fd);
  if (answer.error != 0 || !answer.value.memory_reachable) {
    close(socket);
    return Complain(
        answer.error != 0
            ? WhyRefused(answer.error, *host)
            : "there is no device, because the fabric cannot reach this process's memory: "
              "process_vm_readv is forbidden, and /proc/self/mem cannot be opened");
  }
  shared.fabric = std::move(answer.value);
  connection.wake_word = shared.fabric.wake_word;
  connection.socket = MoveHigh(socket);
}

// The child keeps its parent's socket open and never uses it. So the parent's objects live for as
// long as the child might use them, as they do in the kernel.
void AfterForkInChild() {
  Shared& shared = TheShared();
  shared.tried = false;
  shared.sites.clear();
  connection.socket = -1;
  shared.mutex.unlock();
}

}  // namespace

bool FabricIsGone() {
  const Session session;
  pollfd socket{connection.socket, 0, 0};
  return socket.fd < 0 || poll(&socket, 1, 0) != 0;
}

void Session::Enter() {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGABRT})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &signals_before_);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  inside_simverbs = true;
  static const int fork_handlers = pthread_atfork(
      [] { TheShared().mutex.lock(); }, [] { TheShared().mutex.unlock(); }, AfterForkInChild);
  static_cast<void>(fork_handlers);

  Shared& shared = TheShared();
  shared.mutex.lock();
  held_ = true;
  if (shared.tried) return;
  shared.tried = true;
  const int error = errno;
  Connect(shared);
  errno = error;
}

void Session::Leave() {
  const int error = errno;
  held_ = false;
  TheShared().mutex.unlock();
  inside_simverbs = false;
  pthread_setcancelstate(cancel_state_, nullptr);
  pthread_sigmask(SIG_SETMASK, &signals_before_, nullptr);
  errno = error;
}

void Session::Nap() {
  Leave();
  const timespec millisecond{0, 1'000'000};
  nanosleep(&millisecond, nullptr);
  Enter();
}

const wire::Hello::Reply& Session::fabric() const { return TheShared().fabric; }
std::span<char> Session::buffer() { return TheShared().buffer; }

std::pair<uint32_t, bool> Session::FindCallSite() {
  constexpr size_t kMaxSites = 1 << 14;
  auto& sites = TheShared().sites;
  const CallStack stack = CaptureCallStack();
  if (const auto known = sites.find(stack); known != sites.end()) return known->second;
  // librdmacm tidies up after a failure, and counts on errno to last.
  const int error = errno;
  const CallSite site = DescribeCallStack(stack);
  errno = error;
  if (sites.size() == kMaxSites) return {0, site.from_librdmacm};
  return sites[stack] = {AskQuietly(site.name).value, site.from_librdmacm};
}

int Session::Report(sim::HostIndex host, sim::MisuseKind kind, const std::string& text, int error) {
  Ask(wire::ReportMisuse{host, kind, text});
  return error;
}

int AwaitEvent(int fd) {
  char token = 0;
  const ssize_t got = recv(fd, &token, 1, MSG_PEEK);
  if (got < 0 && errno != ECONNRESET) return errno;
  if (got > 0) return 0;
  // A server that is dying closes its sockets one by one, so only an answer proves that it lives.
  if (Session().AskQuietly(wire::Ping{}).error != 0) return 0;
  // Another thread has destroyed the channel. The kernel would let this one sleep on.
  pause();
  return EINTR;
}

}  // namespace simverbs::preload
