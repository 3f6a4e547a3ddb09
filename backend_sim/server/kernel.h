// Plays the kernel's part for the processes of one fabric: it holds the core, and answers their
// calls. It knows nothing of sockets or of the wall clock, and trusts nothing that it is sent. One
// thread uses it.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "course_log.h"
#include "devices/sysfs.h"
#include "devices/ucma.h"
#include "devices/uverbs.h"
#include "findings.h"
#include "host_faults.h"
#include "others_work.h"
#include "simverbs/faults/rule_injector.h"
#include "simverbs/server/settings.h"
#include "vms/virtual_machines.h"

namespace simverbs::server {

class Kernel final : public sim::EventSink {
 public:
  struct Reply {
    std::string bytes{};       // Empty if the call made no sense, and the client is to be dropped.
    int fd = -1;               // Still the kernel's.
    bool is_needless = false;  // The call was good, and wants no reply.
  };

  // `folder` is the server's own, which processes know as `shown_folder` unless that is empty.
  // False from ok() if there is no memory for the StatusPage.
  Kernel(const Settings& settings, std::string folder, uint16_t loopback_net,
         const std::string& shown_folder = "");
  bool ok() const { return status_memory_.ok(); }

  sim::Core& core() { return core_; }
  const sim::Core& core() const { return core_; }
  // The core's time stands at 0 until a process calls a verb or injects a fault, or until this.
  void StartClock() { has_clock_started_ = true; }
  bool has_clock_started() const { return has_clock_started_ || used_; }

  // Reports name it by `pid`.
  Client& Connect(int pid, int real_pid);
  Reply Serve(Client& client, std::string_view message, Descriptor passed);
  // The process has ended: its objects are freed, and its peers told.
  void Disconnect(Client& client);

  // Hands the core what the processes have written to their rings. Call it before events run, and
  // before any call is served. False if there was no post. `before_post` is given the time that
  // each claims to be from, and may run events.
  using PostListener = std::function<void(Time)>;
  bool TakePosts(const PostListener& before_post = nullptr);
  bool HasPosts() const;
  // Has the next post send a Wake. False if one has come meanwhile.
  bool PrepareToSleep();
  // `puts_off` is asked about each event of an armed CQ. If it says yes, it is to call
  // RaiseCqEvent.
  using EventFilter = std::function<bool(sim::DeviceIndex, sim::CqHandle)>;
  void FilterCqEvents(EventFilter puts_off) { puts_off_event_ = std::move(puts_off); }
  void RaiseCqEvent(sim::CqHandle cq);
  // The time of day at which virtual time was 0.
  void SetEpoch(Time epoch) { status_page().epoch_ns = epoch.count(); }
  // Makes all that the core has done visible to the processes.
  void Publish();
  // It grows with each thing that a process could notice.
  uint64_t deliveries() const { return deliveries_; }
  // The real pids of those whose memory or CQs have been written to since the last call.
  std::vector<int> TakeProcessesWithNews();

  // For the system calls of a deterministic run, which need no connection. A number that is no
  // host's stands for every host.
  void PrepareFilesOn(uint32_t host) { sysfs_.Prepare(ViewFrom(host)); }
  AnswerTo<channel::Netlink> AnswerNetlinkOn(uint32_t host, const channel::Netlink& call);

  // Command 0 made the fabric, and is told of all that happens on it.
  channel::Snapshot Inspect(uint32_t command, bool with_waits);
  // What the processes that are on one host each have made, and not destroyed.
  channel::Holdings Holdings() const;
  void ForgiveLeaks(uint32_t command) { forgiven_commands_.insert(command); }
  size_t guests() const;
  // A host whose processes are to end no longer counts as listening.
  std::vector<HostEvent> TakeHostEvents();
  // As RuleInjector::SetAside.
  void SetAside(sim::NodeIndex host, bool is_set_aside);
  sim::RuleInjector& injector() { return injector_; }
  // What the core is to ask about each event: the injector, in a search by way of the log.
  sim::Injector& hooks() {
    return notes_call_sites_ ? static_cast<sim::Injector&>(course_log_) : injector_;
  }
  CourseLog& course_log() { return course_log_; }
  const CourseLog& course_log() const { return course_log_; }
  HostFaults& host_faults() { return host_faults_; }
  VirtualMachines& vms() { return vms_; }

  void OnCompletion(sim::DeviceIndex device, sim::CqHandle cq, sim::QpHandle qp,
                    bool notify) override;
  void OnRemoteWrite(sim::DeviceIndex /*device*/, sim::QpHandle /*qp*/) override { ++deliveries_; }
  void OnAsyncEvent(sim::DeviceIndex device, sim::AsyncSubject subject, AsyncEvent event) override;
  void OnCmEvent(sim::DeviceIndex device, sim::CmIdHandle id, const CmEvent& event) override;
  void OnConnectRequest(sim::DeviceIndex device, sim::CmIdHandle listener, sim::CmIdHandle id,
                        const CmEvent& event) override;
  void OnCrash(sim::DeviceIndex /*device*/) override {}

 private:
  template <size_t kIndex = 0>
  Reply Decode(Client& client, const channel::Envelope& envelope, channel::Reader& reader);
  template <typename Call>
  Reply Dispatch(Client& client, const channel::Envelope& envelope, const Call& call);

  // For the calls that make something of which the core knows nothing yet. An errno, or 0.
  template <typename Call>
  int InjectInto(const Client& client, const Call& call);

  AnswerTo<channel::Hello> Greet(Client& client, const channel::Hello& call);
  AnswerTo<channel::Join> Greet(Client& client, const channel::Join& call);

  AnswerTo<channel::AddRules> Command(Client& client, const channel::AddRules& call);
  AnswerTo<channel::Inspect> Command(Client& client, const channel::Inspect& call);
  AnswerTo<channel::ForgiveLeaks> Command(Client& client, const channel::ForgiveLeaks& call);

  static AnswerTo<channel::Ping> Answer(Client& /*client*/, const channel::Ping& /*call*/) {
    return {};
  }
  AnswerTo<channel::NameSite> Answer(Client& client, const channel::NameSite& call);
  AnswerTo<channel::ReportMisuse> Answer(Client& client, const channel::ReportMisuse& call);
  AnswerTo<channel::PrepareFiles> Answer(Client& client, const channel::PrepareFiles& call);
  AnswerTo<channel::NoteWildcard> Answer(Client& client, const channel::NoteWildcard& call);
  AnswerTo<channel::FindWildcard> Answer(Client& client, const channel::FindWildcard& call);
  AnswerTo<channel::NoteListening> Answer(Client& client, const channel::NoteListening& call);
  AnswerTo<channel::NoteWait> Answer(Client& client, const channel::NoteWait& call);
  AnswerTo<channel::Inject> Answer(Client& client, const channel::Inject& call);
  AnswerTo<channel::Netlink> Answer(Client& client, const channel::Netlink& call);
  AnswerTo<channel::RegisterDmaBuf> Answer(Client& client, const channel::RegisterDmaBuf& call);
  static AnswerTo<channel::OpenPostRing> Answer(Client& client, const channel::OpenPostRing& call);
  AnswerTo<channel::FindRoom> Answer(Client& client, const channel::FindRoom& call);
  template <typename Post>
  channel::Answer<channel::Posted> AnswerPost(const Post& post);
  // Nothing if each post to the queue must be a call.
  std::optional<sim::PostRoom> RoomIn(sim::WorkQueueId queue) const;

  template <typename Post>
  bool TakePost(Client& client, const channel::Envelope& envelope, channel::Reader reader);
  void TakePostsOf(Client& client, uint32_t pass, const PostListener& before_post);

  channel::StatusPage& status_page() const { return status_memory_.At<channel::StatusPage>(); }
  void AddRule(const sim::Rule& rule);
  Reply RefuseBuild(const Client& client, const channel::Envelope& envelope,
                    const std::string& build);
  void Place(Client& client, uint32_t host) const;
  Client ViewFrom(uint32_t host) const;
  void NoteDeviceUser(Client& client);
  void UpdateDeviceUser(const Client& client, bool has_ended);
  uint64_t CountBytesPlaced() const;
  uint64_t CountDataPackets() const;
  void SetCaller(const Client& client, uint64_t site = 0, bool is_internal = false);
  void ClearCaller();
  void DescribeWaits(const Client& client, std::vector<std::string>& lines);
  void DescribeWork(channel::Snapshot& snapshot) const;

  const std::string folder_;
  const std::string shown_folder_;
  const std::string description_;
  const std::string device_name_;
  const uint16_t loopback_net_;
  const channel::GpuSettings gpus_;
  const bool is_deterministic_;
  const SharedMemory status_memory_{"simverbs-status", sizeof(channel::StatusPage)};

  std::list<Client> clients_;
  std::map<sim::ProcessHandle, Client*> processes_;
  std::vector<RemoteMemory*> unsettled_;
  std::optional<RemoteMemory> own_memory_;  // Where dma-bufs are mapped, once there is one.
  // Of the call in progress.
  Descriptor passed_;
  uint64_t site_ = 0;

  sim::Core core_;
  HostFaults host_faults_{core_, clients_, is_deterministic_};
  sim::RuleInjector injector_{core_, &host_faults_};
  Findings findings_{core_, processes_};
  CourseLog course_log_{core_, injector_};
  std::vector<std::unique_ptr<sim::RecordObserver>> observers_;
  std::optional<CompletionRings> completions_;
  std::optional<Uverbs> uverbs_;
  std::optional<OthersWork> others_work_;
  Ucma ucma_{core_};
  Sysfs sysfs_;
  VirtualMachines vms_;
  EventFilter puts_off_event_;

  std::vector<uint64_t> calls_by_host_;
  std::set<sim::NodeIndex> tcp_listeners_;
  std::set<uint32_t> forgiven_commands_;
  std::map<uint32_t, std::vector<sim::Rule>> rules_by_command_;
  std::vector<channel::DeviceUser> device_users_;
  std::string foreign_library_;    // What to say of the first process that came from another build.
  std::string refused_injection_;  // The first.
  size_t rule_count_ = 0;
  const bool notes_call_sites_;
  uint64_t bytes_written_to_ended_processes_ = 0;  // Those written to processes that have ended.
  uint64_t deliveries_ = 0;
  uint32_t last_command_ = 0;
  bool used_ = false;
  bool has_clock_started_ = false;
};

}  // namespace simverbs::server
