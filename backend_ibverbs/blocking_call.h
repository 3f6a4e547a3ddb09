// A call of librdmacm that may block, on a thread of its own. Its owner uses it on one thread.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <thread>

namespace simverbs::ibverbs {

class BlockingCall {
 public:
  // `call` returns an errno. The eventfd `done_fd` is signalled once it has. Throws
  // std::system_error if no thread can be had.
  BlockingCall(std::function<int()> call, int done_fd);
  BlockingCall(const BlockingCall&) = delete;
  BlockingCall& operator=(const BlockingCall&) = delete;
  // Breaks the call off if it still blocks.
  ~BlockingCall();

  // Nothing until the call has returned.
  std::optional<int> result() const;

 private:
  static constexpr int kRunning = -1;

  std::atomic<int> result_ = kRunning;
  std::thread thread_;
};

}  // namespace simverbs::ibverbs
