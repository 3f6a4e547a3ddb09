#include "kernel.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "devices/dma_buf.h"
#include "devices/netlink/netlink.h"
#include "simverbs/observe/pcap.h"
#include "simverbs/observe/trace.h"
#include "simverbs/sim/script.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"

namespace simverbs::server {
namespace {

// Low enough that a program which fills a table to see it refuse has the memory for that.
constexpr DeviceLimits kLimits = {
    .max_qp = 1 << 16, .max_cq = 1 << 16, .max_regions = 1 << 18, .max_pd = 1 << 16};

constexpr uint64_t kMaxQueueBytes = uint64_t{2} << 30;
constexpr size_t kMaxSites = 1 << 14;
constexpr size_t kMaxWildcards = 1 << 12;
constexpr size_t kMaxTextBytes = 300;
constexpr size_t kMaxPathBytes = 4096;
constexpr size_t kMaxForkDepth = 64;
constexpr Duration kLongestInnocentWait = std::chrono::milliseconds(500);
// What a joined command is told must fit in one message.
constexpr size_t kMaxLinesTold = 100;
constexpr size_t kMaxReorderingsTold = 8;

template <typename Value>
Kernel::Reply Encode(const channel::Answer<Value>& answer) {
  channel::Writer writer;
  writer.Put(answer.error);
  if (answer.error == 0) writer.Put(answer.value);
  return {writer.bytes(), answer.fd};
}

std::string SafeText(std::string_view text) { return EscapeBytes(text.substr(0, kMaxTextBytes)); }

channel::DeviceDescription Describe(const Client& client, const sim::DeviceView& device) {
  return {.index = device.index,
          .host = device.node->index,
          .device = client.DeviceNameOf(device),
          .interface = client.InterfaceOf(device),
          .interface_index = InterfaceIndexOf(device),
          .addresses = device.port.addresses,
          .limits = device.config.limits,
          .link_layer = device.config.link_layer,
          .mtu_bytes = device.config.mtu_bytes,
          .nic = device.config.nic};
}

// The build that a first call comes from, unless it is ours. The rest of such a call may not
// decode.
std::optional<std::string> OtherBuildIn(const channel::Envelope& envelope, channel::Reader reader) {
  if (envelope.call != channel::NumberOf<channel::Hello>() &&
      envelope.call != channel::NumberOf<channel::Join>())
    return std::nullopt;
  std::string build;
  reader.Get(build);
  if (build.empty() || build == channel::BuildName()) return std::nullopt;
  return build;
}

// Whether it can take completions out of a CQ, as the end of a queue pair does on most adapters.
template <typename Call>
bool CanRemoveCompletions(const Call& call) {
  if constexpr (std::is_same_v<Call, channel::ModifyQp>)
    return call.change.state == QpState::kReset;
  return channel::kIsOneOf<Call, channel::Destroy<sim::QpHandle>, channel::Destroy<sim::SrqHandle>,
                           channel::Destroy<sim::ContextHandle>>;
}

template <typename T>
void Truncate(std::vector<T>& items) {
  if (items.size() > kMaxLinesTold) items.resize(kMaxLinesTold);
}

template <typename T>
void KeepPage(std::vector<T>& items, size_t page) {
  items.resize(std::min(items.size(), (page + 1) * channel::Inspect::kPageLength));
  items.erase(items.begin(),
              items.begin() + std::min(items.size(), page * channel::Inspect::kPageLength));
}

}  // namespace

Kernel::Kernel(const Settings& settings, std::string folder, uint16_t loopback_net,
               const std::string& shown_folder)
    : folder_(std::move(folder)),
      shown_folder_(shown_folder.empty() ? folder_ : shown_folder),
      description_(settings.description),
      device_name_(settings.device_name),
      loopback_net_(loopback_net),
      gpus_(settings.gpus),
      is_deterministic_(settings.is_deterministic),
      core_(settings.seed, *this),
      sysfs_(core_, folder_, gpus_),
      vms_(core_, settings),
      calls_by_host_(settings.hosts),
      rule_count_(settings.rules.size()),
      notes_call_sites_(settings.notes_call_sites) {
  if (!ok()) return;
  status_memory_.MakeReadOnly();
  status_page().answers_every_post = settings.answers_every_post;
  completions_.emplace(core_, status_page(), !settings.is_deterministic);
  uverbs_.emplace(core_, *completions_, settings.watches_every_send || settings.is_deterministic);
  if (settings.switches) core_.UseSwitches(*settings.switches);
  for (uint32_t i = 0; i < settings.hosts; ++i) {
    const sim::NodeIndex node = core_.AddNode(settings.NameOfHost(i));
    for (uint32_t rail = 0; rail < settings.rails; ++rail) {
      core_.AddDevice(node,
                      {.name = channel::RailName(settings.NameOfHost(i), rail, settings.rails),
                       .device = "sim" + std::to_string(core_.device_count()),
                       .link_layer = settings.link_layer,
                       .mtu_bytes = settings.mtu_bytes,
                       .limits = kLimits,
                       .nic = i < settings.nics.size() ? settings.nics[i] : sim::Nic::kGeneric,
                       .weak_order = settings.weak_order},
                      settings.limits);
    }
  }
  core_.LimitQueueMemory(kMaxQueueBytes);
  if (settings.skips_retry_waits) core_.SkipRetryWaits();
  if (settings.trace != nullptr)
    observers_.push_back(std::make_unique<sim::TraceWriter>(
        core_, *settings.trace,
        settings.traces_addresses ? sim::TraceAddresses::kShown : sim::TraceAddresses::kLeftOut));
  if (settings.pcap != nullptr)
    observers_.push_back(std::make_unique<sim::PcapWriter>(*settings.pcap));
  if (settings.observer != nullptr)
    observers_.push_back(std::make_unique<sim::EventRelay>(*settings.observer));
  if (settings.charts != nullptr) core_.AddObserver(*settings.charts);
  if (settings.host_under_test) {
    core_.AddObserver(others_work_.emplace(core_, *settings.host_under_test,
                                           [this] { return CountBytesPlaced(); }));
  }
  core_.AddObserver(findings_);
  if (notes_call_sites_) core_.AddObserver(course_log_);
  core_.SetInjector(&hooks());
  for (const auto& observer : observers_) core_.AddObserver(*observer);
  for (const sim::Rule& rule : settings.rules) AddRule(rule);
}

Client& Kernel::Connect(int pid, int real_pid) {
  Client& client = clients_.emplace_back();
  client.pid = pid;
  client.real_pid = real_pid;
  return client;
}

void Kernel::SetCaller(const Client& client, uint64_t site, bool is_internal) {
  core_.SetCaller({client.process, client.home(), site, is_internal});
  if (notes_call_sites_) course_log_.BeginCall(client, site);
}

void Kernel::ClearCaller() {
  core_.SetCaller({});
  course_log_.EndCall();
}

void Kernel::Disconnect(Client& client) {
  TakePosts();
  Publish();
  if (client.kind == Client::Kind::kProcess) {
    vms_.OnExit(client);
    if (client.device_user) course_log_.OnExit();
    UpdateDeviceUser(client, true);
    completions_->Withdraw();
    // A process can pass through such a call at the moment that it is ended.
    for (const auto& [thread, wait] : client.waits) {
      if (client.is_killed_by_fault || core_.now() - wait.since < kLongestInnocentWait) continue;
      SetCaller(client, wait.site);
      core_.Report(client.home(), sim::MisuseKind::kInUse, wait.text);
    }
    SetCaller(client);
    if (!client.is_killed_by_fault && !forgiven_commands_.contains(client.command)) {
      core_.ReportLeaks(client.process, true);
      uverbs_->ReportLeaks(client);
      ucma_.ReportLeaks(client);
    }
    ucma_.OnExit(client);
    ClearCaller();
    core_.CloseProcess(client.process);
    uverbs_->OnExit(client);
    // Its late writes have landed with its regions, which may have left its memory unsettled.
    std::erase(unsettled_, client.memory.get());
    client.memory->Settle();
    processes_.erase(client.process);
    bytes_written_to_ended_processes_ += client.memory->bytes_written();
  }
  clients_.remove_if([&](const Client& other) { return &other == &client; });
}

size_t Kernel::guests() const {
  return static_cast<size_t>(std::ranges::count(clients_, Client::Kind::kCommand, &Client::kind));
}

// Calls.

Kernel::Reply Kernel::Serve(Client& client, std::string_view message, Descriptor passed) {
  passed_ = std::move(passed);
  channel::Reader reader(message);
  channel::Envelope envelope;
  reader.Get(envelope);
  if (const std::optional<std::string> other = OtherBuildIn(envelope, reader))
    return RefuseBuild(client, envelope, *other);
  Reply reply = Decode(client, envelope, reader);
  ClearCaller();
  passed_ = Descriptor();
  return reply;
}

Kernel::Reply Kernel::RefuseBuild(const Client& client, const channel::Envelope& envelope,
                                  const std::string& build) {
  if (envelope.call == channel::NumberOf<channel::Hello>() && foreign_library_.empty()) {
    foreign_library_ = Format("process %d has a libsimverbs_preload.so of build ", client.pid) +
                       SafeText(build) + ", but simverbs-run is of build " + channel::BuildName() +
                       ", so it got no device; install the two together";
  }
  channel::Writer writer;
  writer.Put(EPROTO);
  writer.Put(std::string(channel::BuildName()));
  return {writer.bytes()};
}

template <size_t kIndex>
Kernel::Reply Kernel::Decode(Client& client, const channel::Envelope& envelope,
                             channel::Reader& reader) {
  if constexpr (kIndex == std::variant_size_v<channel::AnyCall>) {
    return {};
  } else {
    if (envelope.call != kIndex) return Decode<kIndex + 1>(client, envelope, reader);
    std::variant_alternative_t<kIndex, channel::AnyCall> call;
    reader.Get(call);
    return reader.finished() ? Dispatch(client, envelope, call) : Reply{};
  }
}

// Each call goes to the one function that takes its type.
template <typename Call>
Kernel::Reply Kernel::Dispatch(Client& client, const channel::Envelope& envelope,
                               const Call& call) {
  if constexpr (requires { Greet(client, call); }) {
    return client.kind == Client::Kind::kNew ? Encode(Greet(client, call)) : Reply{};
  } else if constexpr (requires { Command(client, call); }) {
    return client.kind == Client::Kind::kCommand ? Encode(Command(client, call)) : Reply{};
  } else if constexpr (std::is_same_v<Call, channel::Wake>) {
    return {.is_needless = true};
  } else {
    if (client.kind != Client::Kind::kProcess) return {};
    if (CanRemoveCompletions(call)) completions_->Withdraw();
    SetCaller(client, envelope.site, envelope.is_internal);
    site_ = envelope.site;
    if (envelope.site != 0) client.last_site = envelope.site;
    if constexpr (requires { Answer(client, call); }) {
      return Encode(Answer(client, call));
    } else if constexpr (requires { vms_.Serve(client, call); }) {
      // The time that a machine takes to boot is not the fabric's.
      if constexpr (std::is_same_v<Call, channel::NoteVmStage>) StartClock();
      return Encode(vms_.Serve(client, call));
    } else {
      used_ = true;
      if constexpr (std::is_same_v<Call, channel::OpenDevice>) NoteDeviceUser(client);
      if constexpr (std::is_same_v<Call, channel::CreateQp>) client.has_had_a_qp = true;
      if constexpr (std::is_same_v<Call, channel::ModifyQp>)
        client.has_connected_a_qp |= call.change.state == QpState::kReadyToReceive;
      if (client.node != nullptr) ++calls_by_host_[client.node->index];
      if (const int error = envelope.is_internal ? 0 : InjectInto(client, call))
        return Encode(AnswerTo<Call>{error});
      if constexpr (requires { ucma_.Serve(client, call); }) {
        return Encode(ucma_.Serve(client, call));
      } else if constexpr (requires { uverbs_->Post(call); }) {
        return Encode(AnswerPost(call));
      } else {
        return Encode(uverbs_->Serve(client, call));
      }
    }
  }
}

template <typename Call>
int Kernel::InjectInto(const Client& client, const Call& call) {
  if constexpr (std::is_same_v<Call, channel::OpenDevice>) {
    if (call.device < core_.device_count())
      return hooks().OnCall(call.device, sim::Call::kOpenDevice);
  } else if constexpr (std::is_same_v<Call, channel::CreateChannel>) {
    if (const sim::DeviceView* device = core_.DeviceOf(call.context))
      return hooks().OnCall(device->index, sim::Call::kCreateCompChannel);
  } else if constexpr (std::is_same_v<Call, channel::WriteCm>) {
    if (Ucma::CountsAsCreateId(client, call))
      return hooks().OnCall(client.home(), sim::Call::kCreateId);
  }
  return 0;
}

template <typename Post>
channel::Answer<channel::Posted> Kernel::AnswerPost(const Post& post) {
  const sim::WorkQueueId queue = channel::QueueOf(post);
  const sim::DeviceView* device = queue.kind == sim::WorkQueueId::Kind::kSharedReceive
                                      ? core_.DeviceOf(sim::SrqHandle{queue.handle})
                                      : core_.DeviceOf(sim::QpHandle{queue.handle});
  if (uverbs_->IsPaused(device)) return {channel::kPaused};
  const PostResult result = uverbs_->Post(post);
  return {0, {result, RoomIn(queue)}};
}

void Kernel::Place(Client& client, uint32_t host) const {
  if (host < core_.node_count()) client.node = &core_.node(host);
  if (client.node != nullptr || core_.node_count() == 1) client.device_name = device_name_;
}

Client Kernel::ViewFrom(uint32_t host) const {
  Client view;
  Place(view, host);
  return view;
}

AnswerTo<channel::Netlink> Kernel::AnswerNetlinkOn(uint32_t host, const channel::Netlink& call) {
  return AnswerNetlink({core_, ViewFrom(host), processes_}, call);
}

AnswerTo<channel::Hello> Kernel::Greet(Client& client, const channel::Hello& call) {
  if (call.host.value_or(0) >= core_.node_count()) return {ENXIO};
  const auto parent = std::ranges::find(clients_, call.parent_token, &Client::token);
  if (call.parent_token != 0 && parent != clients_.end() &&
      parent->ancestors.size() < kMaxForkDepth) {
    client.ancestors = parent->ancestors;
    client.ancestors.push_back(parent->process);
  }
  client.memory = std::make_unique<RemoteMemory>(client.real_pid, std::move(passed_), unsettled_);
  const sim::Made<sim::ProcessHandle> process =
      core_.OpenProcess(client.memory.get(),
                        client.ancestors.empty() ? sim::ProcessHandle{} : client.ancestors.back());
  if (process.error != 0) return {process.error};
  if (getrandom(&client.token, sizeof client.token, 0) != sizeof client.token)
    client.token = static_cast<uint32_t>(process.handle);
  client.kind = Client::Kind::kProcess;
  client.process = process.handle;
  client.program = SafeText(call.program);
  Place(client, call.host.value_or(channel::kEveryHost));
  client.command = call.command;
  processes_[client.process] = &client;

  std::byte probe{};
  AnswerTo<channel::Hello> answer{
      .value = {.token = client.token,
                .wake_word = static_cast<uint32_t>(WakeWordOf(client.process)),
                .host_count = core_.node_count(),
                .rails = static_cast<uint32_t>(core_.node(0).devices.size()),
                .loopback_net = loopback_net_,
                .on_one_host = client.node != nullptr,
                .memory_reachable = client.memory->Read(call.probe_address, {&probe, 1}, 0),
                .gpus = gpus_},
      .fd = status_memory_.fd()};
  for (sim::DeviceIndex device = 0; device < core_.device_count(); ++device) {
    if (client.Sees(device)) answer.value.devices.push_back(Describe(client, core_.device(device)));
  }
  for (uint32_t gpu = 0; gpu < gpus_.count; ++gpu)
    answer.value.gpu_bus_ids.push_back(sysfs_.BusIdOfGpu(client, gpu));
  return answer;
}

AnswerTo<channel::Join> Kernel::Greet(Client& client, const channel::Join& /*call*/) {
  client.data_packets_before = CountDataPackets();
  client.kind = Client::Kind::kCommand;
  client.command = ++last_command_;
  return {0, {folder_, client.command, description_, core_.node_count()}};
}

AnswerTo<channel::AddRules> Kernel::Command(Client& client, const channel::AddRules& call) {
  const sim::Script script = sim::ParseScript(call.script);
  if (script.error || rule_count_ + script.rules.size() > sim::kMaxRules) return {EINVAL};
  rule_count_ += script.rules.size();
  for (const sim::Rule& rule : script.rules) {
    AddRule(rule);
    rules_by_command_[client.command].push_back(rule);
  }
  return {};
}

AnswerTo<channel::Inspect> Kernel::Command(Client& client, const channel::Inspect& call) {
  channel::Snapshot snapshot = Inspect(client.command, call.with_waits);
  snapshot.data_packets -= client.data_packets_before;
  KeepPage(snapshot.device_users, call.page);
  KeepPage(snapshot.findings, call.page);
  Truncate(snapshot.unfired_rules);
  Truncate(snapshot.waits);
  snapshot.reorderings.resize(std::min(snapshot.reorderings.size(), kMaxReorderingsTold));
  Truncate(snapshot.switch_ports);
  return {0, std::move(snapshot)};
}

AnswerTo<channel::ForgiveLeaks> Kernel::Command(Client& client,
                                                const channel::ForgiveLeaks& /*call*/) {
  ForgiveLeaks(client.command);
  return {};
}

AnswerTo<channel::NameSite> Kernel::Answer(Client& client, const channel::NameSite& call) {
  const auto too_long = [](const channel::NameSite::Frame& frame) {
    return frame.file.size() > kMaxPathBytes;
  };
  if (client.sites.size() == kMaxSites || call.frames.size() > channel::NameSite::kMostFrames ||
      std::ranges::any_of(call.frames, too_long))
    return {0, 0};
  client.sites.push_back(call);
  return {0, static_cast<uint32_t>(client.sites.size())};
}

AnswerTo<channel::ReportMisuse> Kernel::Answer(Client& /*client*/,
                                               const channel::ReportMisuse& call) {
  if (call.device >= core_.device_count()) return {EINVAL};
  return {core_.Report(call.device, call.kind, SafeText(call.text))};
}

AnswerTo<channel::PrepareFiles> Kernel::Answer(Client& client,
                                               const channel::PrepareFiles& /*call*/) {
  return {0, shown_folder_ + sysfs_.Prepare(client).substr(folder_.size())};
}

AnswerTo<channel::NoteWildcard> Kernel::Answer(Client& client, const channel::NoteWildcard& call) {
  if (client.wildcards.size() == kMaxWildcards) client.wildcards.erase(client.wildcards.begin());
  client.wildcards.push_back(call);
  return {};
}

AnswerTo<channel::FindWildcard> Kernel::Answer(Client& /*client*/,
                                               const channel::FindWildcard& call) {
  const channel::Wildcard own_family =
      call.ipv6 ? channel::Wildcard::kIpv6Only : channel::Wildcard::kIpv4;
  for (const Client& other : clients_) {
    for (const auto& [socket, wildcard] : other.wildcards) {
      const bool same = socket.host == call.socket.host && socket.udp == call.socket.udp &&
                        socket.port == call.socket.port;
      if (same && (wildcard == own_family || wildcard == channel::Wildcard::kBothFamilies))
        return {0, wildcard};
    }
  }
  return {0, channel::Wildcard::kNone};
}

AnswerTo<channel::NoteListening> Kernel::Answer(Client& client,
                                                const channel::NoteListening& /*call*/) {
  if (client.node != nullptr) tcp_listeners_.insert(client.node->index);
  return {};
}

AnswerTo<channel::NoteWait> Kernel::Answer(Client& client, const channel::NoteWait& call) {
  client.waits.erase(call.thread);
  if (!call.text.empty() && client.waits.size() < kMaxLinesTold)
    client.waits[call.thread] = {SafeText(call.text), site_, core_.now()};
  return {};
}

AnswerTo<channel::Netlink> Kernel::Answer(Client& client, const channel::Netlink& call) {
  return AnswerNetlink({core_, client, processes_}, call);
}

AnswerTo<channel::RegisterDmaBuf> Kernel::Answer(Client& client,
                                                 const channel::RegisterDmaBuf& call) {
  const sim::DeviceView* device = core_.DeviceOf(call.pd);
  if (device != nullptr && !device->nic.dma_buf) return {EOPNOTSUPP};
  if (!own_memory_)
    own_memory_.emplace(getpid(), Descriptor(open("/proc/self/mem", O_RDWR | O_CLOEXEC)),
                        unsettled_);
  std::shared_ptr<DmaBuf> buffer =
      DmaBuf::Map(passed_, call.offset, call.length, Has(call.access, Access::kLocalWrite),
                  *own_memory_, *client.memory);
  if (buffer == nullptr) return {errno};
  const sim::Made<sim::MrHandle> made = core_.RegisterMrIn(
      std::move(buffer), call.pd, {call.offset, call.length, call.iova, true}, call.access);
  if (made.error != 0) return {made.error};
  return {0, {made.handle, core_.View(made.handle)->key, core_.View(made.handle)->rkey}};
}

// The core's events.

void Kernel::OnCompletion(sim::DeviceIndex device, sim::CqHandle cq, sim::QpHandle /*qp*/,
                          bool notify) {
  ++deliveries_;
  completions_->OnCompletion(cq);
  if (notify && !(puts_off_event_ && puts_off_event_(device, cq))) RaiseCqEvent(cq);
}

void Kernel::RaiseCqEvent(sim::CqHandle cq) {
  ++deliveries_;
  uverbs_->RaiseCqEvent(cq);
}

void Kernel::OnAsyncEvent(sim::DeviceIndex device, sim::AsyncSubject subject, AsyncEvent event) {
  ++deliveries_;
  uverbs_->OnAsyncEvent(device, subject, event);
}

void Kernel::OnCmEvent(sim::DeviceIndex /*device*/, sim::CmIdHandle id, const CmEvent& event) {
  ++deliveries_;
  ucma_.OnEvent(id, event);
}

void Kernel::OnConnectRequest(sim::DeviceIndex /*device*/, sim::CmIdHandle listener,
                              sim::CmIdHandle id, const CmEvent& event) {
  ++deliveries_;
  ucma_.OnConnectRequest(listener, id, event);
}

}  // namespace simverbs::server
