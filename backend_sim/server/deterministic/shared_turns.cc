#include "deterministic/shared_turns.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "simverbs/errno_names.h"

#include "simverbs/server/deterministic_run.h"

namespace simverbs::server {
namespace {

constexpr unsigned long kQueryPersonality = 0xffffffff;

// What a pipe holds is the same in every run once nobody can add to it. Its writer has usually just
// been started too, and so gets a moment.
bool IsCompleteInput(int fd) {
  constexpr int kMoment = 20;
  pollfd entry{fd, 0, 0};
  return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY && poll(&entry, 1, kMoment) == 1;
}

// One descriptor for both ends. A program that has become another user can still open it again.
Descriptor OpenOutputPipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return Descriptor();
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  fchmod(reader.get(), 0622);
  const std::string path = "/proc/self/fd/" + std::to_string(reader.get());
  return Descriptor(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

// With an empty `path` it is the file of `fd`. All zeros if there is none.
channel::FileIdentity IdentityOf(int fd, const char* path) {
  struct stat file {};
  if (path != nullptr) fstatat(fd, path, &file, fd != AT_FDCWD ? AT_EMPTY_PATH : 0);
  return {file.st_dev, file.st_ino};
}

}  // namespace

std::string WhyNotDeterministic() {
  const auto lack = [](const std::string& what) {
    return "--deterministic needs " + what +
           ", and this machine refuses it: " + DescribeErrno(errno);
  };
#ifndef __x86_64__
  return "--deterministic needs an x86-64 processor";
#endif
  if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) != 0)
    return lack("syscall user dispatch, which came with Linux 5.11");
  if (prctl(PR_SET_TSC, PR_TSC_ENABLE) != 0) return lack("a trap for rdtsc (PR_SET_TSC)");
  if (!Descriptor(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0))).valid())
    return lack("pidfd_open");
  char byte = 0;
  const iovec place{&byte, 1};
  if (process_vm_readv(getpid(), &place, 1, &place, 1, 0) != 1) return lack("process_vm_readv");
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  if (descriptors.rlim_cur <= channel::kLastReservedFd)
    return "--deterministic needs a limit of at least 1024 open files; raise it with ulimit -n";
  return "";
}

bool CanFixAddresses() {
  const int before = personality(kQueryPersonality);
  if (before < 0 || personality(before | ADDR_NO_RANDOMIZE) < 0) return false;
  personality(before);
  return true;
}

SharedTurns::SharedTurns(const std::string& folder, uint64_t seed, uint16_t loopback_net,
                         const NameLocks& names)
    : doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      watch_(epoll_create1(EPOLL_CLOEXEC)),
      folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)),
      epoll_tag_(eventfd(0, EFD_CLOEXEC)),
      names_(names.fd()),
      output_pipes_{OpenOutputPipe(), OpenOutputPipe()} {
  if (!ok()) return;
  channel::Turns& turns = **this;
  turns.seed = seed;
  turns.loopback_net = loopback_net;
  // This is the clock that stamps files.
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  turns.real_start = std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec);
  std::error_code ignored;
  std::filesystem::canonical(folder, ignored)
      .string()
      .copy(turns.folder.data(), turns.folder.size() - 1);
  for (const pid_t real_id : {getpid(), getpgrp(), getsid(0)}) turns.NewId(real_id);
  ListInheritedFiles();
  turns.output_pipes = {IdentityOf(output_pipes_[0].get(), ""),
                        IdentityOf(output_pipes_[1].get(), "")};
  turns.proc_device = IdentityOf(AT_FDCWD, "/proc").device;
  turns.anonymous_device = IdentityOf(epoll_tag_.get(), "").device;
  turns.run_number = names.run();
  turns.temporary_folders = {IdentityOf(AT_FDCWD, "/tmp"), IdentityOf(AT_FDCWD, "/var/tmp"),
                             IdentityOf(AT_FDCWD, "/dev/shm"),
                             IdentityOf(AT_FDCWD, std::getenv("TMPDIR"))};
}

void SharedTurns::ListInheritedFiles() const {
  channel::Turns& turns = **this;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int fd = std::stoi(entry.path().filename());
    struct stat file {};
    if (fcntl(fd, F_GETFD) != 0 || fstat(fd, &file) != 0) continue;
    const bool leads_outside =
        S_ISFIFO(file.st_mode) ? !IsCompleteInput(fd) : S_ISSOCK(file.st_mode) || isatty(fd) != 0;
    if (leads_outside && turns.inherited_count < turns.inherited.size())
      turns.inherited[turns.inherited_count++] = {file.st_dev, file.st_ino};
  }
}

channel::ThreadSlot* SharedTurns::NewProcess() const {
  channel::Turns& turns = **this;
  channel::ProcessSlot* process = turns.has_ids_left() ? turns.NewProcess() : nullptr;
  channel::ThreadSlot* thread = process != nullptr ? turns.NewThread() : nullptr;
  if (thread == nullptr) {
    if (process != nullptr) process->in_use = false;
    errno = EAGAIN;
    return nullptr;
  }
  std::ranges::fill(process->trap_state, std::byte{});
  std::ranges::fill(thread->trap_state, std::byte{});
  process->id = thread->id = turns.NewId(0);
  process->parent_id = channel::kRunnerId;
  process->debugger = process->parent_death_signal = 0;
  process->host = process->host_in_outages = channel::kEveryHost;
  process->next_timer = kNever;
  thread->process = static_cast<uint32_t>(process - turns.processes.data());
  thread->state = channel::ThreadSlot::State::kAsking;
  thread->is_in_exec = thread->writes_output = false;
  thread->context = 0;
  return thread;
}

void SharedTurns::PrepareChild(int placeholders) const {
  // They are moved out of the way first, in case one of them has one of the numbers.
  std::array files = {
      memory_.fd(), doorbell_.get(),  watch_.get(),           folder_.get(),         names_,
      placeholders, epoll_tag_.get(), output_pipes_[0].get(), output_pipes_[1].get()};
  for (int& fd : files) fd = fcntl(fd, F_DUPFD_CLOEXEC, channel::kLastReservedFd + 1);
  int reserved = channel::kFirstReservedFd;
  for (const int fd : files) dup2(fd, reserved++);
  personality(personality(kQueryPersonality) | ADDR_NO_RANDOMIZE);
}

void SharedTurns::PrepareOutput(channel::ProcessSlot& process) {
  process.output_streams.fill(channel::kNoStream);
  for (const int8_t stream : {int8_t{0}, int8_t{1}}) {
    const int fd = STDOUT_FILENO + stream;
    if (dup2(fd, channel::kRealOutputFd + stream) >= 0) process.output_streams[fd] = stream;
  }
}

void SharedTurns::Release(channel::ThreadSlot& slot, channel::ThreadSlot::State state) {
  slot.state = state;
  syscall(SYS_futex, &slot.state, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void SharedTurns::AwaitRelease(channel::ThreadSlot& slot) {
  constexpr auto kAsking = channel::ThreadSlot::State::kAsking;
  while (slot.state == kAsking)
    syscall(SYS_futex, &slot.state, FUTEX_WAIT, kAsking, nullptr, nullptr, 0);
}

}  // namespace simverbs::server
