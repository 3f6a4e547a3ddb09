// The course that a run took: what its programs did and were told, without the repeats. A search
// learns from it where faults can go, and what a fault has changed. Plain values.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "simverbs/channel/calls.h"

namespace simverbs::server {

// How often a host has had one kind of event that a rule can name.
struct EventCount {
  std::string host{};
  sim::Trigger trigger{};
  sim::Call call{};
  uint64_t count = 0;
  SIMVERBS_FIELDS(host, trigger, call, count)
};

// The first time that a host had some event from one place and in one state. The first fault of a
// run makes all of them new again.
struct Landmark {
  enum class Kind : uint8_t {
    kEvent,  // One that a rule can name.
    kCall,   // The first call from a call site, whether or not it was such an event too.
    kNews,   // The host was told of an error, or got an asynchronous or CM event.
  };

  Kind kind{};
  std::string host{};
  sim::Trigger trigger{};
  sim::Call call{};
  // Which occurrence of the event it was. For news, how many requests the host had posted.
  uint64_t nth = 0;
  // Empty for a packet or for news. A wait has that of the verb before it, as its own is slow to
  // find.
  channel::CallStack stack{};
  // The kind of a packet, or the words of the news. For a wait it is kInterruptible, or empty.
  std::string detail{};
  std::string
      state{};  // The host's latest news, or the state that a queue pair has moved to since.
  bool is_after_a_fault = false;
  Duration since_the_fault{};
  // It is a completion or a CM event with an error that no orderly teardown brings.
  bool is_an_error = false;
  SIMVERBS_FIELDS(kind, host, trigger, call, nth, stack, detail, state, is_after_a_fault,
                  since_the_fault, is_an_error)
};

// Linux could end that wait with EINTR, though nobody had asked the process to stop.
inline constexpr char kInterruptible[] = "interruptible";

struct Course {
  std::vector<EventCount> events{};   // Waits are not among them.
  std::vector<EventCount> flushes{};  // For each host, of the requests on its send queues.
  std::vector<Landmark> landmarks{};
  // How long after the first fault the programs seemed to give up waiting: a long wait ended with
  // no news, or they did something new or exited after a silence.
  std::vector<Duration> timeouts{};
  SIMVERBS_FIELDS(events, flushes, landmarks, timeouts)
};

}  // namespace simverbs::server
