// A session from its start until its state machine runs.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "bandwidth.h"
#include "diagnosis.h"
#include "fast_register.h"
#include "ping_client.h"
#include "ping_server.h"
#include "read_latency.h"
#include "session.h"
#include "write_latency.h"

namespace simverbs::protocol {
namespace {

constexpr Duration kRetryInterval = std::chrono::milliseconds(100);
constexpr uint32_t kInlineBytes = 64;
constexpr Duration kTcpRetransmissionTimeout = std::chrono::milliseconds(200);  // The least.

// The longest with which the adapter's seven tries end within the timeout, so that a dead link is
// reported as that and not as a silent peer. At most 1.07 s.
uint8_t AckTimeoutFor(Duration timeout) {
  uint8_t exponent = 18;
  while (exponent > 8 && 7 * Duration(int64_t{4096} << exponent) > timeout / 5 * 4) --exponent;
  return exponent;
}

std::unique_ptr<Machine> MakeMachine(const MachineContext& context) {
  const bool client = context.config.role == Role::kClient;
  switch (context.hello.mode) {
    case Mode::kReadLatency: return std::make_unique<ReadLatency>(context);
    case Mode::kWriteLatency: return std::make_unique<WriteLatency>(context);
    case Mode::kBandwidth: return std::make_unique<Bandwidth>(context);
    case Mode::kFastRegister:
      if (client) return std::make_unique<FastRegister>(context);
      return std::make_unique<FastRegisterPeer>(context);
    default:
      if (client) return std::make_unique<PingClient>(context);
      return std::make_unique<PingServer>(context);
  }
}

// The entry that a connection sends from; null if that cannot be told. irdma leaves the address
// vector empty, and then the local address decides, unless it is in the table twice.
const GidEntry* GidInUse(const std::vector<GidEntry>& gids, const Path& path, const Gid& local) {
  if (path.gid.value_or(Gid{}) != Gid{} || path.lid != 0) {
    const auto named = std::ranges::find(gids, path.source_gid_index, &GidEntry::index);
    return named != gids.end() ? &*named : nullptr;
  }
  if (std::ranges::count(gids, local, &GidEntry::gid) != 1) return nullptr;
  return &*std::ranges::find(gids, local, &GidEntry::gid);
}

// An fr client needs only a connection, which a ping server gives it.
bool Compatible(const Hello& client, const Hello& server) {
  return client.mode == Mode::kFastRegister
             ? server.mode == Mode::kPing
             : client.mode == server.mode && client.duplex == server.duplex;
}

}  // namespace

Hello Session::OwnHello() const {
  return {config_.mode, config_.duplex, config_.validate, config_.count};
}

Phase Session::phase() const {
  if (config_.role == Role::kServer) return Phase::kAccept;
  if (state_ <= State::kResolvingAddress) return Phase::kResolveAddress;
  return state_ == State::kResolvingRoute ? Phase::kResolveRoute : Phase::kConnect;
}

void Session::Enter(State state, Time now) {
  state_ = state;
  state_deadline_ = After(now, config_.timeout);
}

bool Session::Check(const absl::Status& status, Time now) {
  if (status.ok()) return true;
  Ending ending = ExplainFailedCall(status, phase(), config_);
  if (ending.outcome == Outcome::kUnreachable) {
    MissServer(std::move(ending), now);
  } else {
    FailSetup(std::move(ending));
  }
  return false;
}

void Session::Refuse(Ending ending) {
  // If this fails, destroying the connection rejects the peer all the same.
  const bool mismatch = !Compatible(client_hello_, OwnHello());
  connection_->Reject(mismatch ? OwnHello().ToPrivateData() : "").IgnoreError();
  if (ending.phase.empty()) ending.phase = Name(phase());
  report_.path.peer = connection_->peer_address();
  report_.ending = std::move(ending);
  state_ = State::kDone;
  Conclude();
}

void Session::FailSetup(Ending ending) {
  if (config_.role == Role::kServer) return Refuse(std::move(ending));
  if (ending.phase.empty()) ending.phase = Name(phase());
  Release();
  report_.ending = std::move(ending);
  state_ = State::kDone;
  Conclude();
}

void Session::MissServer(Ending ending, Time now) {
  Release();
  if (give_up_at_ && now < *give_up_at_) {
    state_ = State::kDue;
    state_deadline_ = std::min(now + kRetryInterval, *give_up_at_);
    return;
  }
  AddRoute(ending, host_.backend, config_);
  FailSetup(std::move(ending));
}

[[gnu::noinline]] void Session::PollSetup(Time now) {
  if (interrupted_) FailSetup({Outcome::kInterrupted, "interrupted before a connection was made"});
  if (state_ == State::kDue && now >= state_deadline_) Begin(now);
  while (state_ < State::kRunning && connection_ && connection_->has_event())
    OnSetupEvent(*connection_->PollEvent(), now);
  if (state_ > State::kDue && state_ < State::kRunning && now >= state_deadline_)
    OnSetupTimeout(now);
}

void Session::Begin(Time now) {
  if (config_.role == Role::kServer) return Accept(now);
  if (!give_up_at_) give_up_at_ = After(now, config_.wait);
  Enter(State::kResolvingAddress, now);
  // Half the timeout, so that the connection manager's own verdict comes before ours.
  auto connection = host_.backend.Resolve(config_.address, config_.source, config_.timeout / 2);
  if (!Check(connection.status(), now)) return;
  connection_ = *std::move(connection);
  connection_->set_waker(this);
}

void Session::OnSetupEvent(const CmEvent& event, Time now) {
  host_.observer.OnStep(report_, Name(event.type));
  switch (event.type) {
    case CmEventType::kAddressResolved:
      Enter(State::kResolvingRoute, now);
      if (!config_.tos || Check(connection_->SetTypeOfService(*config_.tos), now))
        Check(connection_->ResolveRoute(config_.timeout / 2), now);
      return;
    case CmEventType::kRouteResolved: return Connect(now);
    case CmEventType::kConnectResponse:
    case CmEventType::kEstablished: return OnAccepted(event, now);
    case CmEventType::kAddressChange: return;
    default: break;
  }
  // A server sends its hello with a reject only to say that the modes differ.
  const std::string& data = event.peer.private_data;
  const Hello server = Hello::From(data);
  const bool mismatch =
      event.type == CmEventType::kRejected && data.starts_with(server.ToPrivateData());
  if (mismatch) return FailSetup(ExplainModeMismatch(client_hello_, server, Outcome::kRejected));
  Ending ending = ExplainCmEvent(event, config_);
  if (ending.outcome == Outcome::kUnreachable || ending.outcome == Outcome::kRejected)
    return MissServer(std::move(ending), now);
  FailSetup(std::move(ending));
}

void Session::OnSetupTimeout(Time now) {
  const CmEventType type = state_ == State::kResolvingAddress ? CmEventType::kAddressError
                           : state_ == State::kResolvingRoute ? CmEventType::kRouteError
                                                              : CmEventType::kUnreachable;
  Ending ending = ExplainCmEvent({.type = type}, config_);
  ending.detail = "no event within " + FormatDuration(config_.timeout);
  if (state_ == State::kConnecting) {
    ending.message = "the connect request got no answer: the server is frozen, or it never arrived";
    ending.outcome = Outcome::kTimeout;
  }
  MissServer(std::move(ending), now);
}

std::optional<Ending> Session::CheckDevice(Device& device, const MemoryPlan& plan,
                                           uint32_t send_depth) {
  const DeviceInfo& info = device.info();
  const absl::StatusOr<PortInfo> port = device.QueryPort(connection_->port());
  if (!port.ok()) return ExplainFailedCall(port.status(), phase(), config_);
  max_size_ = std::min(config_.max_size, port->max_message_bytes);
  if (const std::string_view missing = plan.MissingFrom(info.limits); !missing.empty())
    return ExplainMissingCapability(info, missing);
  if (report_.size > port->max_message_bytes)
    return ExplainMissingCapability(info, absl::StrFormat("messages of %u bytes; its limit is %u",
                                                          report_.size, port->max_message_bytes));
  if (send_depth > info.limits.max_queue_depth)
    return ExplainMissingCapability(
        info, absl::StrFormat("a send queue of %u requests; its limit is %u", send_depth,
                              info.limits.max_queue_depth));
  return std::nullopt;
}

absl::Status Session::CreateQueues(Device& device, uint32_t send_depth) {
  // One more receive than is ever posted, for a drain's marker.
  QpOptions options{.capacity = {.send_depth = send_depth,
                                 .receive_depth = Link::kReceives + 1,
                                 .inline_bytes = kInlineBytes}};
  SIMVERBS_ASSIGN_OR_RETURN(pd_, device.CreateProtectionDomain());
  SIMVERBS_ASSIGN_OR_RETURN(
      cq_, device.CreateCompletionQueue({.entries = send_depth + options.capacity.receive_depth}));
  options.send_cq = cq_.get();
  const auto create = [&] {
    return config_.manual_qp ? pd_->CreateQueuePair(options)
                             : connection_->CreateQueuePair(*pd_, options);
  };
  auto qp = create();
  // No query tells how much a device can inline.
  if (ErrnoOf(qp.status()) == EINVAL) {
    options.capacity.inline_bytes = 0;
    qp = create();
  }
  SIMVERBS_ASSIGN_OR_RETURN(qp_, std::move(qp));
  cq_->set_waker(this);
  qp_->set_waker(this);
  armed_ = false;
  report_.retransmission_timeout = kTcpRetransmissionTimeout;
  if (!device.info().iwarp) {
    const uint8_t exponent = AckTimeoutFor(config_.timeout);
    SIMVERBS_RETURN_IF_ERROR(connection_->SetAckTimeout(exponent));
    report_.retransmission_timeout = Duration(int64_t{4096} << exponent);
  }
  return MoveQp({QpState::kInit});
}

bool Session::CreateResources(Time now) {
  const auto fail = [&](Ending ending) {
    FailSetup(std::move(ending));
    return false;
  };
  Device* device = connection_->device();
  if (device == nullptr) return fail(ExplainDeviceRemoval());
  const bool pipelined = config_.mode == Mode::kBandwidth || config_.mode == Mode::kFastRegister;
  const uint32_t send_depth = Link::kControlDepth + (pipelined ? config_.tx_depth : 0);
  const MemoryPlan plan = MemoryPlan::For(config_, device->info().iwarp);
  if (std::optional<Ending> unfit = CheckDevice(*device, plan, send_depth))
    return fail(std::move(*unfit));
  if (!Check(CreateQueues(*device, send_depth), now)) return false;

  MachineContext context{config_, *qp_, report_, host_.latencies, host_.observer, qp_->capacity()};
  context.capacity.send_depth = send_depth;
  context.max_size = max_size_;
  context.hello = client_hello_;
  context.writes_land_in_order = qp_->PlacesInOrder(Opcode::kWrite);
  context.disconnect_flushes = device->info().iwarp;
  memory_.emplace(*pd_, plan);
  if (std::optional<Ending> failure = AllocateBuffers(report_.size, context.buffers))
    return fail(std::move(*failure));
  const auto window = memory_->CreateWindow();
  if (!Check(window.status(), now)) return false;
  context.window = *window;
  machine_ = MakeMachine(context);
  machine_->PostReceives();
  return machine_->done() ? fail(report_.ending) : true;
}

absl::Status Session::MoveQp(std::initializer_list<QpState> states) {
  if (!config_.manual_qp) return absl::OkStatus();
  for (const QpState state : states) {
    QpAttributes step;
    SIMVERBS_ASSIGN_OR_RETURN(step, connection_->StepTo(state));
    SIMVERBS_RETURN_IF_ERROR(qp_->Modify(step));
    host_.observer.OnStep(report_, "QP to " + std::string(Name(state)));
  }
  return absl::OkStatus();
}

ConnectParams Session::Params() const {
  return {.private_data = config_.mode == Mode::kPing ? "" : OwnHello().ToPrivateData(),
          .qp_num = qp_->number()};
}

void Session::Connect(Time now) {
  Enter(State::kConnecting, now);
  if (CreateResources(now)) Check(connection_->Connect(Params()), now);
}

void Session::OnAccepted(const CmEvent& event, Time now) {
  if (const Hello server = Hello::From(event.peer.private_data); !Compatible(client_hello_, server))
    return FailSetup(ExplainModeMismatch(client_hello_, server, Outcome::kUnsupported));
  // INIT again, because only now does the connection manager know which access to allow.
  if (event.type == CmEventType::kConnectResponse &&
      !(Check(MoveQp({QpState::kInit, QpState::kReadyToReceive, QpState::kReadyToSend}), now) &&
        Check(connection_->Establish(), now)))
    return;
  report_.connected = true;
  StartRunning(now);
}

void Session::Accept(Time now) {
  connection_->set_waker(this);
  host_.observer.OnStep(report_, Name(CmEventType::kConnectRequest));
  if (!Compatible(client_hello_, OwnHello()))
    return Refuse(ExplainModeMismatch(client_hello_, OwnHello(), Outcome::kUnsupported));
  if (CreateResources(now) &&
      Check(MoveQp({QpState::kReadyToReceive, QpState::kReadyToSend}), now) &&
      Check(connection_->Accept(Params()), now))
    StartRunning(now);
}

void Session::NotePath() {
  Device& device = *connection_->device();
  const QpAttributes qp = qp_->Query().value_or(QpAttributes{});
  const Path address_vector = qp.path.value_or(Path{});
  PathUsed& path = report_.path;
  path.device = device.info().name;
  path.port = connection_->port();
  path.transport = "iWARP";
  path.mtu_bytes = qp.mtu_bytes.value_or(0);
  path.local = connection_->local_address();
  path.peer = connection_->peer_address();
  // The low two bits are for congestion marks, which a driver may set itself.
  path.tos = config_.tos.value_or(address_vector.traffic_class & 0xfc);
  if (device.info().iwarp) return;
  const std::vector<GidEntry> gids = device.QueryGids(path.port).value_or(std::vector<GidEntry>());
  const GidEntry* gid = GidInUse(gids, address_vector, path.local.ip);
  path.gid_index_known = gid != nullptr;
  path.gid_index = gid != nullptr ? gid->index : 0;
  path.transport = gid != nullptr ? Name(gid->type) : "RoCE";
}

void Session::StartRunning(Time now) {
  NotePath();
  state_ = State::kRunning;
  machine_->Start(std::max(now, host_.backend.Now()));
}

}  // namespace simverbs::protocol
