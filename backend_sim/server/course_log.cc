#include "course_log.h"

#include <algorithm>

namespace simverbs::server {
namespace {

// The first holds for a whole run, and the second before and again after its first fault.
constexpr size_t kMostLandmarks = 20'000;
constexpr size_t kMostNews = 1000;
// Of the long waits, and of the silences that end, only the first few are noted.
constexpr size_t kMostLongWaits = 3;
constexpr size_t kMostSilences = 2;
constexpr Duration kAtOnce = std::chrono::milliseconds(1);

}  // namespace

Landmark& CourseLog::Add(Landmark::Kind kind, sim::DeviceIndex device) {
  return landmarks_.emplace_back(
      Landmark{.kind = kind,
               .host = core_.device(device).config.name,
               .state = std::string(devices_[device].state),
               .is_after_a_fault = first_fault_at_.has_value(),
               .since_the_fault = core_.now() - first_fault_at_.value_or(core_.now())});
}

uint64_t CourseLog::NumberOfStack(const Client& client, uint64_t site) {
  const auto [known, is_new] = stack_numbers_by_site_.try_emplace({client.process, site});
  if (is_new)
    known->second =
        stack_numbers_.try_emplace(client.StackAt(site), stack_numbers_.size()).first->second;
  return known->second;
}

void CourseLog::BeginCall(const Client& client, uint64_t site) {
  client_ = &client;
  site_ = site;
  stack_number_ = NumberOfStack(client, site);
  if (site == 0 || landmarks_.size() == kMostLandmarks ||
      !calls_seen_.emplace(client.home(), stack_number_).second)
    return;
  NoteActivity();
  Add(Landmark::Kind::kCall, client.home()).stack = client.StackAt(site);
}

bool CourseLog::NoteEvent(sim::DeviceIndex device, sim::Trigger trigger, sim::Call call,
                          uint64_t place) {
  if (landmarks_.size() == kMostLandmarks ||
      !events_seen_.emplace(device, trigger, call, place, devices_[device].state).second)
    return false;
  Landmark& landmark = Add(Landmark::Kind::kEvent, device);
  landmark.trigger = trigger;
  landmark.call = call;
  landmark.nth = injector_.CountOf(device, trigger, call) + 1;
  return true;
}

void CourseLog::NoteEventOfTheCall(sim::DeviceIndex device, sim::Trigger trigger, sim::Call call) {
  if (!NoteEvent(device, trigger, call, client_ != nullptr ? stack_number_ : UINT64_MAX) ||
      client_ == nullptr)
    return;
  // An id may be counted only in the later call that gives it an address.
  const bool makes_an_id = trigger == sim::Trigger::kCall && call == sim::Call::kCreateId;
  landmarks_.back().stack = client_->StackAt(makes_an_id ? core_.caller().site : site_);
}

int CourseLog::OnCall(sim::DeviceIndex device, sim::Call call) {
  NoteEventOfTheCall(device, sim::Trigger::kCall, call);
  const int error = injector_.OnCall(device, call);
  if (error != 0) devices_[device].state = "a failed call";
  return error;
}

int CourseLog::OnWait(const Client& client, sim::Call call, bool is_interruptible,
                      const std::function<channel::CallStack()>& find_stack) {
  const uint64_t place = 2 * NumberOfStack(client, client.last_site) + (is_interruptible ? 1 : 0);
  if (NoteEvent(client.home(), sim::Trigger::kCall, call, place)) {
    landmarks_.back().stack = client.StackAt(client.last_site);
    if (is_interruptible) landmarks_.back().detail = kInterruptible;
  }
  find_stack_ = &find_stack;
  const int error = injector_.OnCall(client.home(), call);
  find_stack_ = nullptr;
  return error;
}

std::unique_ptr<sim::Tamper> CourseLog::OnRequest(sim::DeviceIndex device, uint32_t qp_num,
                                                  sim::Trigger kind, uint32_t length) {
  NoteActivity();
  NoteEventOfTheCall(device, kind, {});
  return injector_.OnRequest(device, qp_num, kind, length);
}

sim::Verdict CourseLog::OnPacket(const sim::Packet& packet) {
  const sim::Trigger trigger = packet.is_cm() ? sim::Trigger::kCm : sim::Trigger::kPacket;
  const uint64_t kind = packet.is_cm() ? static_cast<uint64_t>(packet.cm().type) : packet.opcode();
  if (NoteEvent(packet.source, trigger, {}, kind)) landmarks_.back().detail = ShortName(packet);
  return injector_.OnPacket(packet);
}

void CourseLog::NoteNews(sim::DeviceIndex device, std::string_view state, const std::string& words,
                         bool is_an_error) {
  devices_[device].state = state;
  last_news_at_ = core_.now();
  if (std::exchange(devices_[device].last_news, words) == words || news_noted_ == kMostNews ||
      landmarks_.size() == kMostLandmarks)
    return;
  ++news_noted_;
  Landmark& news = Add(Landmark::Kind::kNews, device);
  news.detail = words;
  news.is_an_error = is_an_error;
  for (const sim::Trigger request :
       {sim::Trigger::kSend, sim::Trigger::kRead, sim::Trigger::kWrite})
    news.nth += injector_.CountOf(device, request, {});
}

void CourseLog::NoteFault(const sim::Rule& rule) {
  const auto [entry, is_first] = fired_.try_emplace(ToString(rule));
  channel::FiredRule& fired = entry->second;
  fired.last_at = core_.now();
  const bool is_in_a_call =
      client_ != nullptr && TraitsOf(rule.trigger).subject != sim::Subject::kPacket;
  if (is_in_a_call) faulted_.insert(client_->process);
  if (!is_first) return;
  fired.first_at = core_.now();
  if (is_in_a_call) fired.fired_in = client_->StackAt(site_);
  if (find_stack_ != nullptr) fired.fired_in = (*find_stack_)();
  if (first_fault_at_) return;
  first_fault_at_ = last_activity_ = core_.now();
  calls_seen_.clear();
  events_seen_.clear();
  news_noted_ = 0;
}

uint32_t CourseLog::interests() const {
  namespace record = sim::record;
  return sim::kMaskOf<record::FaultFired, record::Retired, record::QpMoved, record::CmEventRaised,
                      record::AsyncEventRaised>;
}

void CourseLog::Observe(const sim::Record& record) {
  if (const auto* fault = std::get_if<sim::record::FaultFired>(&record.what)) {
    NoteFault(fault->rule);
  } else if (const auto* moved = std::get_if<sim::record::QpMoved>(&record.what)) {
    devices_[record.device].state = Name(moved->state);
  } else if (const auto* cm = std::get_if<sim::record::CmEventRaised>(&record.what)) {
    NoteNews(record.device, Name(cm->type), "the CM event " + std::string(Name(cm->type)),
             cm->status != 0 && cm->type != CmEventType::kDisconnected);
  } else if (const auto* async = std::get_if<sim::record::AsyncEventRaised>(&record.what)) {
    NoteNews(record.device, Name(async->event),
             "the asynchronous event " + std::string(Name(async->event)), false);
  } else if (const auto& retired = std::get<sim::record::Retired>(record.what);
             retired.completion.status != CompletionStatus::kSuccess && !retired.silent) {
    if (retired.completion.status == CompletionStatus::kFlushed && !retired.receive)
      ++devices_[record.device].flushed_requests;
    const std::string_view status = Name(retired.completion.status);
    NoteNews(record.device, status,
             "a completion with " + std::string(status) + " for a " +
                 std::string(retired.receive ? "receive" : Name(retired.opcode)),
             retired.completion.status != CompletionStatus::kFlushed);
  }
}

// A program that polls and reads a clock has no timed wait. But it does something when it gives up.
void CourseLog::NoteActivity() {
  const Duration silence = core_.now() - std::exchange(last_activity_, core_.now());
  if (silence >= kShortestTimeout && MayBeATimeout() && ++silences_ <= kMostSilences) AddTimeout();
}

void CourseLog::OnEndOfLongWait(Duration length) {
  if (MayBeATimeout() && lengths_of_long_waits_.size() < kMostLongWaits &&
      lengths_of_long_waits_.insert(std::chrono::round<std::chrono::milliseconds>(length)).second)
    AddTimeout();
}

// What a program does at once after a fault or an error is its answer to that.
bool CourseLog::MayBeATimeout() const {
  return first_fault_at_ && core_.now() - std::max(*first_fault_at_, last_news_at_) >= kAtOnce;
}

// What a program does at once when a wait has run out belongs to the same timeout.
void CourseLog::AddTimeout() {
  const Duration since_fault = core_.now() - *first_fault_at_;
  if (timeouts_.empty() || since_fault - timeouts_.back() >= kAtOnce)
    timeouts_.push_back(since_fault);
}

void CourseLog::Forget(const sim::NodeView& host) {
  for (const sim::DeviceIndex device : host.devices) {
    const std::string& name = core_.device(device).config.name;
    std::erase_if(landmarks_, [&](const Landmark& landmark) { return landmark.host == name; });
    std::erase_if(calls_seen_, [&](const auto& call) { return call.first == device; });
    std::erase_if(events_seen_, [&](const EventKey& key) { return std::get<0>(key) == device; });
    devices_.erase(device);
  }
}

Course CourseLog::course() const {
  Course course{.landmarks = landmarks_, .timeouts = timeouts_};
  for (const auto& [when, count] : TakeCensus(core_, injector_).sites)
    course.events.push_back({when.host, when.trigger, when.call, count});
  for (const auto& [index, device] : devices_) {
    course.flushes.push_back(
        {.host = core_.device(index).config.name, .count = device.flushed_requests});
  }
  return course;
}

channel::FiredRule CourseLog::Describe(const sim::Rule& fired) const {
  const auto known = fired_.find(ToString(fired));
  channel::FiredRule description = known != fired_.end() ? known->second : channel::FiredRule();
  description.rule = ToString(fired);
  return description;
}

}  // namespace simverbs::server
