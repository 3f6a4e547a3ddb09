// The tests in this folder's *_test.cc use only Linux. CTest runs them on the kernel itself, which
// shows that they expect the right thing, and then in deterministic runs with several seeds.
#pragma once

#include <gtest/gtest.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>

namespace simverbs::deterministic_test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The child exits with what `body` returns.
pid_t InChild(auto body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  // The tests pass this to kill, for which -1 means every process.
  if (child < 0) std::abort();
  return child;
}

inline int WaitStatusOf(pid_t child, int options = 0) {
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, options), child);
  return status;
}

// One read.
inline std::string ReadSome(int fd) {
  std::array<char, 256> bytes;
  const ssize_t got = read(fd, bytes.data(), bytes.size());
  return got >= 0 ? std::string(bytes.data(), got) : "errno " + std::to_string(errno);
}

inline void WriteAll(int fd, const std::string& text) {
  EXPECT_EQ(write(fd, text.data(), text.size()), std::ssize(text));
}

struct Pipe {
  Pipe() { EXPECT_EQ(pipe(ends.data()), 0); }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    for (const int end : ends) close(end);
  }

  int reader() const { return ends[0]; }
  int writer() const { return ends[1]; }

  std::array<int, 2> ends{};
};

// Runs `action` on a thread, after a pause in which this one can begin to wait.
std::jthread Soon(auto action) {
  return std::jthread([action] {
    std::this_thread::sleep_for(5ms);
    action();
  });
}

}  // namespace simverbs::deterministic_test
