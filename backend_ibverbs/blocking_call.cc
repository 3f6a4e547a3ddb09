#include "blocking_call.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <csignal>

namespace simverbs::ibverbs {

BlockingCall::BlockingCall(std::function<int()> call, int done_fd)
    : thread_([this, call = std::move(call), done_fd] {
        // The program's signals are for its own threads.
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, nullptr);
        const int result = call();
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
        result_ = result;
        eventfd_write(done_fd, 1);
      }) {}

BlockingCall::~BlockingCall() {
  // librdmacm blocks in write, which is a cancellation point, and holds no lock there.
  if (!result()) pthread_cancel(thread_.native_handle());
  thread_.join();
}

std::optional<int> BlockingCall::result() const {
  const int result = result_;
  if (result == kRunning) return std::nullopt;
  return result;
}

}  // namespace simverbs::ibverbs
