#include "search/workers.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <deque>
#include <list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "processes/signals.h"
#include "simverbs/errors.h"

namespace simverbs::harness {
namespace {

using namespace std::chrono_literals;

constexpr size_t kOutputKept = size_t{64} << 10;

// What a worker sends back.
struct Message {
  std::string error{};
  RunResult result{};
  SIMVERBS_FIELDS(error, result)
};

}  // namespace

// One way out of a worker, and what has come through it.
struct Workers::Pipe {
  // False once there is no more for now.
  bool Read() {
    std::array<char, kOutputKept> piece;
    const ssize_t got = read(ends[0], piece.data(), piece.size());
    if (got == 0) ended = true;
    if (got <= 0) return false;
    bytes.append(piece.data(), static_cast<size_t>(got));
    if (!is_output) return true;
    for (size_t end = 0; (end = bytes.find(kUnmute)) != std::string::npos;) {
      const size_t start = std::min(bytes.find(kMute), end);
      bytes.erase(start, end + std::strlen(kUnmute) - start);
    }
    if (bytes.size() > kOutputKept) bytes.erase(0, bytes.size() - kOutputKept);
    return true;
  }

  bool is_output = true;  // Only the end of it is kept.
  std::array<int, 2> ends = {-1, -1};
  std::string bytes{};
  bool ended = false;
};

class Workers::Worker {
 public:
  Worker(uint64_t index, Order order, int processor)
      : index(index), order(std::move(order)), processor(processor) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  ~Worker() {
    Abandon();
    for (const Pipe* pipe : pipes()) {
      for (const int end : pipe->ends) close(end);
    }
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
  }

  absl::Status Start(const Request& request, const Input& input, const sigset_t& signals) {
    for (Pipe* pipe : pipes()) {
      if (pipe2(pipe->ends.data(), O_CLOEXEC) != 0) return Refusal();
      fcntl(pipe->ends[0], F_SETFL, O_NONBLOCK);
    }
    pid_ = fork();
    if (pid_ < 0) return Refusal();
    if (pid_ == 0) Work(RequestFor(request, order), input, signals);
    for (Pipe* pipe : pipes()) close(std::exchange(pipe->ends[1], -1));
    return absl::OkStatus();
  }

  // It then ends its programs and tidies up.
  void Abandon() const {
    if (pid_ > 0 && !done()) kill(pid_, SIGTERM);
  }

  std::array<Pipe*, 3> pipes() { return {&message_, &program_, &servers_}; }
  bool done() const { return message_.ended; }

  absl::StatusOr<Outcome> Finish() {
    for (Pipe* pipe : {&program_, &servers_}) {
      // A process that has outlived the run may write for ever.
      for (int reads = 0; reads < 16 && pipe->Read(); ++reads) continue;
    }
    Message message;
    channel::Reader reader(message_.bytes);
    reader.Get(message);
    if (!reader.finished())
      return absl::InternalError("one of the search's own processes has died: " + program_.bytes);
    if (!message.error.empty()) return absl::UnavailableError(message.error);
    return Outcome{std::move(message.result), std::move(program_.bytes), std::move(servers_.bytes),
                   is_alone};
  }

  const uint64_t index;
  const Order order;
  const int processor;   // A deterministic run keeps to one.
  bool is_alone = true;  // No other has gone on beside it so far.

 private:
  static absl::Status Refusal() {
    return ErrnoStatus(errno, "cannot start another run, so lower --jobs");
  }

  [[noreturn]] void Work(Request request, const Input& input, const sigset_t& signals) {
    // The terminal's signals are for the search, which then ends us in good order.
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, &signals, nullptr);
    input.BecomeStandardInput();
    request.server_output = servers_.ends[1];
    request.logs_folder.clear();
    request.has_a_successor = true;
    dup2(program_.ends[1], STDOUT_FILENO);
    dup2(program_.ends[1], STDERR_FILENO);
    for (const Pipe* pipe : pipes()) close(pipe->ends[0]);
    if (request.settings.is_deterministic) {
      cpu_set_t only;
      CPU_ZERO(&only);
      CPU_SET(processor, &only);
      sched_setaffinity(0, sizeof only, &only);
    }

    const absl::StatusOr<RunResult> result = harness::Run(request, request.settings);
    channel::Writer writer;
    writer.Put(Message{std::string(result.status().message()), result.value_or(RunResult{})});
    for (std::string_view left = writer.bytes(); !left.empty();) {
      const ssize_t written = write(message_.ends[1], left.data(), left.size());
      if (written < 0) break;
      left.remove_prefix(static_cast<size_t>(written));
    }
    _exit(0);
  }

  pid_t pid_ = -1;
  Pipe message_{.is_output = false};
  Pipe program_;
  Pipe servers_;
};

Workers::Workers(const Request& request) : request_(request) {
  if (request.is_replay) leftover_files_.KeepAllAside();
  const sigset_t watched = SignalsThatAskToEnd();
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &watched, &signals_before_);
  signal_fd_ = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &allowed)) processors_.push_back(processor);
  }
  // Searches that share a machine should not all begin on its first processor.
  std::rotate(processors_.begin(), std::ranges::find(processors_, sched_getcpu()),
              processors_.end());
  if (processors_.empty()) processors_ = {sched_getcpu()};
}

size_t Workers::Jobs() const {
  if (!request_.search) return 1;
  if (request_.search->jobs != 0) return request_.search->jobs;
  // A check looks at files, which runs that went on side by side would share.
  const std::string& check = request_.check;
  if (!check.empty() && check.find(kScratchVariable) == std::string::npos) return 1;
  if (request_.settings.is_deterministic) return std::min<size_t>(processors_.size(), 256);
  // On the wall clock, most of a search is spent waiting for programs that hang.
  return std::min<size_t>(4 * processors_.size(), 64);
}

int Workers::QuietestProcessor(const std::list<Worker>& workers) const {
  return *std::ranges::min_element(processors_, {}, [&](int processor) {
    return std::ranges::count(workers, processor, &Worker::processor);
  });
}

Workers::~Workers() { close(signal_fd_); }

void Workers::Await(std::list<Worker>& workers, Time until) {
  std::vector<pollfd> watched = {{signal_fd_, POLLIN, 0}};
  std::vector<Pipe*> pipes = {nullptr};
  for (Worker& worker : workers) {
    for (Pipe* pipe : worker.pipes()) {
      if (pipe->ended) continue;
      watched.push_back({pipe->ends[0], POLLIN, 0});
      pipes.push_back(pipe);
    }
  }
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp<Duration>(until - WallTime(), 0ms, 200ms));
  poll(watched.data(), watched.size(), static_cast<int>(wait.count()));
  if (watched[0].revents != 0) interrupted_ = true;
  for (size_t i = 1; i < watched.size(); ++i) {
    if (watched[i].revents != 0) pipes[i]->Read();
  }
}

bool Workers::HasRoomFor(const Order& order, const std::list<Worker>& workers) const {
  if (workers.empty()) return true;
  return workers.size() < Jobs() && !order.runs_alone && !workers.front().order.runs_alone;
}

absl::Status Workers::Run(uint64_t count, const Make& make, const Take& take,
                          const Deadlines& deadlines,
                          const std::function<void(uint64_t done)>& on_progress) {
  std::list<Worker> workers;
  std::deque<std::pair<uint64_t, Order>> waiting;
  uint64_t made = 0;
  while (!interrupted_ && WallTime() < deadlines.end) {
    if (waiting.empty() && made < count && workers.size() < Jobs() &&
        WallTime() < deadlines.last_start) {
      waiting.emplace_back(made, make(made));
      ++made;
    }
    if (waiting.empty() && workers.empty()) break;
    if (!waiting.empty() && HasRoomFor(waiting.front().second, workers)) {
      auto& [index, order] = waiting.front();
      Worker& worker = workers.emplace_back(index, std::move(order), QuietestProcessor(workers));
      waiting.pop_front();
      if (workers.size() > 1) worker.is_alone = workers.front().is_alone = false;
      SIMVERBS_RETURN_IF_ERROR(worker.Start(request_, input_, signals_before_));
      continue;
    }
    Await(workers, deadlines.end);
    for (Worker& worker : workers) {
      if (!worker.done()) continue;
      absl::StatusOr<Outcome> outcome = worker.Finish();
      if (!outcome.ok()) return outcome.status();
      leftover_files_.Add(outcome->result.set_aside);
      // A signal that has come to one run alone has left it with no verdict.
      interrupted_ |= outcome->result.interruption != 0;
      if (interrupted_) break;
      if (std::optional<Order> again = take(worker.index, worker.order, *std::move(outcome)))
        waiting.emplace_back(worker.index, *std::move(again));
    }
    workers.remove_if([](const Worker& worker) { return worker.done(); });
    on_progress(made - workers.size() - waiting.size());
  }
  // All are told first, so that they end side by side.
  for (const Worker& worker : workers) worker.Abandon();
  return absl::OkStatus();
}

}  // namespace simverbs::harness
