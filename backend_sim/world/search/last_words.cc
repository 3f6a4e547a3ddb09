#include "search/last_words.h"

#include <signal.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace simverbs::sim {
namespace {

constexpr std::array kFatalSignals = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

std::mutex watch_mutex;
int watch_count = 0;
std::array<struct sigaction, NSIG> earlier_actions;
thread_local const std::string* last_words = nullptr;

void OnFatalSignal(int number, siginfo_t* info, void* /*context*/) {
  if (const std::string* text = std::exchange(last_words, nullptr)) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text->data(), text->size());
  }
  sigaction(number, &earlier_actions[number], nullptr);
  // A bad access happens again on our return, which shows the next handler where it was.
  if (info->si_code <= 0 || number == SIGTRAP) raise(number);
}

// After a stack overflow the handler needs a stack of its own.
class SpareStack {
 public:
  SpareStack() {
    stack_t present{};
    if (sigaltstack(nullptr, &present) != 0 || (present.ss_flags & SS_DISABLE) == 0) return;
    memory_.resize(size_t{1} << 16);
    const stack_t ours{memory_.data(), 0, memory_.size()};
    sigaltstack(&ours, nullptr);
  }
  SpareStack(const SpareStack&) = delete;
  SpareStack& operator=(const SpareStack&) = delete;
  ~SpareStack() {
    const stack_t none{nullptr, SS_DISABLE, 0};
    if (!memory_.empty()) sigaltstack(&none, nullptr);
  }

 private:
  std::vector<char> memory_;
};

}  // namespace

FatalSignalWatch::FatalSignalWatch() {
  const std::lock_guard lock(watch_mutex);
  if (watch_count++ != 0) return;
  struct sigaction action {};
  action.sa_sigaction = OnFatalSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int number : kFatalSignals) sigaction(number, &action, &earlier_actions[number]);
}

FatalSignalWatch::~FatalSignalWatch() {
  const std::lock_guard lock(watch_mutex);
  if (--watch_count != 0) return;
  for (const int number : kFatalSignals) sigaction(number, &earlier_actions[number], nullptr);
}

LastWords::LastWords(std::string text)
    : text_(std::move(text)), outer_(std::exchange(last_words, &text_)) {
  thread_local const SpareStack spare_stack;
}

LastWords::~LastWords() { last_words = outer_; }

}  // namespace simverbs::sim
