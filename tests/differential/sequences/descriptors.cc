// Steps that apply to any descriptor: reads and writes, and the ways to share an open file.
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "differential/sequences/families.h"

namespace simverbs::sequences {
namespace {

constexpr std::array kFileTypes{NAMED(S_IFSOCK), NAMED(S_IFIFO)};

void OpenPipe(Sequence& sequence) {
  std::array ends{-1, -1};
  const std::string outcome = Outcome(pipe2(ends.data(), O_NONBLOCK));
  const Descriptor reader = sequence.Add(kPipe, ends[0]);
  const Descriptor writer = sequence.Add(kPipe, ends[1]);
  sequence.Log("pipe(", reader.name, ", ", writer.name, ") = ", outcome);
}

void OpenEventfd(Sequence& sequence) {
  const Constant flags = sequence.OneOf({NAMED(0), NAMED(EFD_SEMAPHORE)});
  const Descriptor made = sequence.Add(kEventfd, eventfd(0, flags.value | EFD_NONBLOCK));
  sequence.Log(made.name, " = eventfd(0, ", flags.name, ")");
}

std::string DescribeBytes(Kind kind, std::string_view bytes) {
  if (kind == kEventfd || kind == kTimerfd) {
    uint64_t count = 0;
    std::memcpy(&count, bytes.data(), sizeof count);
    return absl::StrCat("count ", count);
  }
  if (kind == kSignalfd) {
    signalfd_siginfo info{};
    std::memcpy(&info, bytes.data(), sizeof info);
    return DescribeSignal(static_cast<int>(info.ssi_signo), info.ssi_code, info.ssi_int);
  }
  return absl::StrCat("\"", std::string(bytes), "\"");
}

void Write(Sequence& sequence, const Descriptor& target) {
  if (target.kind == kEventfd || target.kind == kTimerfd) {
    const uint64_t count = sequence.OneOf({1, 2});
    return sequence.Log("write(", target.name, ", count ", count,
                        ") = ", Outcome(write(target.fd, &count, sizeof count)));
  }
  const std::optional<std::string> text = NextMessage(sequence);
  if (!text) return;
  sequence.Log("write(", target.name, ", \"", *text,
               "\") = ", Outcome(write(target.fd, text->data(), text->size())));
  if (target.kind == kTcp || target.kind == kUdp) sequence.Settle();
}

void Duplicate(Sequence& sequence, const Descriptor& original) {
  const Constant command = sequence.OneOf({NAMED(F_DUPFD), NAMED(F_DUPFD_CLOEXEC)});
  const bool is_plain = sequence.OneIn(2);
  const int fd = is_plain ? dup(original.fd) : fcntl(original.fd, command.value, 100);
  const Descriptor copy = sequence.Add(original.kind, fd, original.domain, &original);
  if (is_plain) {
    sequence.Log(copy.name, " = dup(", original.name, ")");
  } else {
    sequence.Log(copy.name, " = fcntl(", original.name, ", ", command.name, ", 100) = ", fd);
  }
}

void DuplicateOverAnother(Sequence& sequence, const Descriptor& original) {
  const Descriptor replaced = sequence.Pick(kAnyKind).value_or(original);
  if (replaced.fd == original.fd) return;
  const int fd = dup2(original.fd, replaced.fd);
  sequence.Remove(replaced);
  const Descriptor copy = sequence.Add(original.kind, fd, original.domain, &original);
  sequence.Log(copy.name, " = dup2(", original.name, ", ", replaced.name, ")");
  if (replaced.kind == kTcp) sequence.Settle();
}

void CloseOne(Sequence& sequence, const Descriptor& target) { sequence.Close(target); }

void Inspect(Sequence& sequence, const Descriptor& target) {
  sequence.Log("fcntl(", target.name, ", F_GETFL) = ", Outcome(fcntl(target.fd, F_GETFL)));
  sequence.Log("fcntl(", target.name, ", F_GETFD) = ", Outcome(fcntl(target.fd, F_GETFD)));
  // The type of an anonymous inode, and its answer to FIONREAD, depend on the version of Linux.
  if ((target.kind & (kSockets | kPipe)) == 0) return;
  struct stat status {};
  fstat(target.fd, &status);
  sequence.Log("fstat(", target.name,
               ") = ", NameOf(static_cast<int>(status.st_mode & S_IFMT), kFileTypes));
  int unread = 0;
  const int result = ioctl(target.fd, FIONREAD, &unread);
  sequence.Log("ioctl(", target.name, ", FIONREAD) = ", Outcome(result < 0 ? result : unread));
}

// Sends the descriptor over a new Unix socket. It may be closed while the message is on its way,
// and the message may never be received.
void PassInAMessage(Sequence& sequence, const Descriptor& original) {
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  char byte = 0;
  iovec data{&byte, 1};
  struct {
    size_t size;
    int level;
    int type;
    int fd;
  } control{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, original.fd};
  msghdr message{nullptr, 0, &data, 1, &control, sizeof control, 0};
  sequence.Log("sendmsg(SCM_RIGHTS ", original.name,
               ") = ", Outcome(sendmsg(ends[0], &message, 0)));
  if (sequence.OneIn(2)) sequence.Close(original);
  if (sequence.OneIn(4)) {
    sequence.Log("the socket that holds the message is closed");
  } else {
    control.fd = -1;
    const std::string outcome = Outcome(recvmsg(ends[1], &message, MSG_DONTWAIT));
    const Descriptor copy = sequence.Add(original.kind, control.fd, original.domain, &original);
    sequence.Log(copy.name, " comes from recvmsg(SCM_RIGHTS) = ", outcome);
  }
  for (const int end : ends) close(end);
  if (original.kind == kTcp) sequence.Settle();
}

// A child reads or writes, perhaps after the parent has closed its descriptor, and then ends.
void UseInAChild(Sequence& sequence, const Descriptor& target) {
  const bool parent_closes = sequence.OneIn(2);
  const bool is_killed = sequence.OneIn(2);
  std::array go{-1, -1};
  if (pipe(go.data()) != 0) return sequence.Log("pipe() = ", Outcome(-1));
  sequence.Log("fork()");
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    close(go[1]);
    char byte = 0;
    if (read(go[0], &byte, 1) != 0) _exit(1);
    sequence.Log("in the child:");
    (sequence.OneIn(2) ? Read : Write)(sequence, target);
    std::fflush(stdout);
    if (is_killed) raise(SIGKILL);
    _exit(0);
  }
  --sequence.sends_left;
  if (parent_closes) sequence.Close(target);
  std::fflush(stdout);
  for (const int end : go) close(end);
  int status = -1;
  waitpid(child, &status, 0);
  sequence.Log("the child has ended with wait status ", status);
  sequence.Settle();
}

}  // namespace

std::optional<std::string> NextMessage(Sequence& sequence) {
  if (sequence.sends_left <= 0) return std::nullopt;
  --sequence.sends_left;
  if (sequence.OneIn(12)) return "";
  return absl::StrCat("<step ", sequence.step(), ">");
}

void Read(Sequence& sequence, const Descriptor& source) {
  std::array<char, sizeof(signalfd_siginfo)> bytes{};
  const size_t size = sequence.OneIn(6) ? 4 : bytes.size();
  const ssize_t got = read(source.fd, bytes.data(), size);
  std::string outcome = Outcome(got);
  if (got > 0) outcome += " " + DescribeBytes(source.kind, std::string_view(bytes.data(), got));
  sequence.Log("read(", source.name, ", ", size, ") = ", outcome);
}

Family DescriptorFamily() {
  return {{{OpenPipe, 1}, {OpenEventfd, 1}},
          {{On<kAnyKind, Read>, 6},
           {On<kAnyKind, Write>, 6},
           {On<kAnyKind, CloseOne>, 8},
           {On<kAnyKind, Duplicate>, 3},
           {On<kAnyKind, DuplicateOverAnother>, 1},
           {On<kAnyKind, Inspect>, 2},
           {On<kAnyKind, PassInAMessage>, 2}}};
}

Family ForkFamily() { return {{}, {{On<kAnyKind, UseInAChild>, 4}}}; }

}  // namespace simverbs::sequences
