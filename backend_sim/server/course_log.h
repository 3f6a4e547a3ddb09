// Notes the Course of a run. It stands between the core and the RuleInjector, so that it sees each
// event that a rule can name, and ties it to the place in the program that it comes from.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "client.h"
#include "simverbs/faults/catalogue.h"
#include "simverbs/server/course.h"

namespace simverbs::server {

class CourseLog final : public sim::Injector, public sim::RecordObserver {
 public:
  // A pause of at least this long may be a program's timeout.
  static constexpr Duration kShortestTimeout = std::chrono::milliseconds(20);

  CourseLog(const sim::Core& core, sim::RuleInjector& injector)
      : core_(core), injector_(injector) {}

  // These two bracket each call that is served.
  void BeginCall(const Client& client, uint64_t site);
  void EndCall() { client_ = nullptr; }
  // As OnCall, for a system call that is about to block. `find_stack` is slow, so it is called only
  // if a rule fires.
  int OnWait(const Client& client, sim::Call call, bool is_interruptible,
             const std::function<channel::CallStack()>& find_stack);
  // A wait has ended after that long, perhaps for its own deadline or for a timer.
  void OnEndOfLongWait(Duration length);
  void OnExit() { NoteActivity(); }
  // For when that host's events are counted from 1 again.
  void Forget(const sim::NodeView& host);

  Course course() const;
  channel::FiredRule Describe(const sim::Rule& fired) const;
  // Whether a rule has fired in one of its calls.
  bool HasMetAFault(const Client& client) const { return faulted_.contains(client.process); }

  int OnCall(sim::DeviceIndex device, sim::Call call) override;
  std::unique_ptr<sim::Tamper> OnRequest(sim::DeviceIndex device, uint32_t qp_num,
                                         sim::Trigger kind, uint32_t length) override;
  sim::Verdict OnPacket(const sim::Packet& packet) override;
  sim::Verdict OnHop(const sim::Packet& packet, sim::Part from,
                     std::optional<sim::Part> link) override {
    return injector_.OnHop(packet, from, link);
  }

  uint32_t interests() const override;
  void Observe(const sim::Record& record) override;

 private:
  // The device, the event, the number of its stack or the kind of its packet, and the state.
  using EventKey =
      std::tuple<sim::DeviceIndex, sim::Trigger, sim::Call, uint64_t, std::string_view>;

  struct Device {
    std::string_view state{};
    std::string last_news{};
    uint64_t flushed_requests = 0;
  };

  uint64_t NumberOfStack(const Client& client, uint64_t site);
  // False if that event has been seen before. Otherwise it is now the last of landmarks_.
  bool NoteEvent(sim::DeviceIndex device, sim::Trigger trigger, sim::Call call, uint64_t place);
  void NoteEventOfTheCall(sim::DeviceIndex device, sim::Trigger trigger, sim::Call call);
  void NoteNews(sim::DeviceIndex device, std::string_view state, const std::string& words,
                bool is_an_error);
  void NoteFault(const sim::Rule& rule);
  void NoteActivity();
  bool MayBeATimeout() const;
  void AddTimeout();
  Landmark& Add(Landmark::Kind kind, sim::DeviceIndex device);

  const sim::Core& core_;
  sim::RuleInjector& injector_;

  // Of the call in progress.
  const Client* client_ = nullptr;
  uint64_t site_ = 0;
  uint64_t stack_number_ = 0;
  const std::function<channel::CallStack()>* find_stack_ = nullptr;

  // Processes of one program share their stacks, and so the numbers of those.
  std::map<std::pair<sim::ProcessHandle, uint64_t>, uint64_t> stack_numbers_by_site_;
  std::map<channel::CallStack, uint64_t> stack_numbers_;
  std::set<std::pair<sim::DeviceIndex, uint64_t>> calls_seen_;
  std::set<EventKey> events_seen_;
  std::map<sim::DeviceIndex, Device> devices_;
  std::vector<Landmark> landmarks_;
  size_t news_noted_ = 0;

  std::optional<Time> first_fault_at_;
  Time last_activity_{};
  Time last_news_at_{};
  std::set<Duration> lengths_of_long_waits_;
  size_t silences_ = 0;
  std::vector<Duration> timeouts_;

  std::set<sim::ProcessHandle> faulted_;
  std::map<std::string, channel::FiredRule> fired_;  // By rule.
};

}  // namespace simverbs::server
