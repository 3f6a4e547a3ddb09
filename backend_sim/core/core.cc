// The calls of Core that concern no one object: hosts, hooks, time and views.
#include "simverbs/core/core.h"

#include <cassert>
#include <memory>
#include <string>
#include <utility>

#include "hca/hca.h"

namespace simverbs::sim {
namespace {

const HostView* HostOfObject(const Object* object) {
  return object != nullptr ? object->host : nullptr;
}

}  // namespace

Core::Core(uint64_t seed, EventSink& sink)
    : state_(std::make_unique<State>(seed, sink)), now_(state_->clock.now()) {}

Core::~Core() = default;

uint64_t Core::seed() const { return state_->seed; }

void Core::Reseed(uint64_t seed) {
  assert(host_count() == 0);
  state_->seed = seed;
}

const HostView& Core::AddHost(HostConfig config) {
  assert(host_count() < kMaxHosts && config.bits_per_second >= 1000);
  const Host& host =
      *state_->hosts.emplace_back(std::make_unique<Host>(*state_, host_count(), std::move(config)));
  state_->fabric.Connect(host);
  return host;
}

uint32_t Core::host_count() const { return static_cast<uint32_t>(state_->hosts.size()); }
const HostView& Core::host(HostIndex index) const { return *state_->hosts[index]; }
HostIndex Core::HostAt(const Gid& address) const { return state_->fabric.HostAt(address); }
void Core::SetInjector(Injector* injector) { state_->injector = injector; }
void Core::AddObserver(RecordObserver& observer) { state_->recorder.Add(observer); }

void Core::LimitQueueMemory(uint64_t bytes) { state_->queue_bytes_left = bytes; }

void Core::SkipRetryWaits() { state_->skips_retry_waits = true; }

Time Core::NextEventTime() const { return state_->clock.NextEventTime(); }
bool Core::RunNextEvent(Time limit) { return state_->clock.RunNextEvent(limit); }

void Core::RunUntil(Time time) { state_->clock.RunUntil(time); }
void Core::Schedule(Timer& timer, Time when) { state_->clock.Schedule(timer, when); }
void Core::Cancel(Timer& timer) { state_->clock.Cancel(timer); }

int Core::Report(HostIndex host, MisuseKind kind, const std::string& text, int error) {
  return sim::Report(*state_->hosts[host], kind, text, error);
}

const HostView* Core::HostOf(ContextHandle context) const {
  return HostOfObject(Peek(*state_, state_->contexts, context, ObjectKind::kContext));
}

const HostView* Core::HostOf(PdHandle pd) const {
  return HostOfObject(Peek(*state_, state_->pds, pd, ObjectKind::kPd));
}

const HostView* Core::HostOf(CqHandle cq) const {
  return HostOfObject(Peek(*state_, state_->cqs, cq, ObjectKind::kCq));
}

const HostView* Core::HostOf(QpHandle qp) const {
  return HostOfObject(Peek(*state_, state_->qps, qp, ObjectKind::kQp));
}

const HostView* Core::HostOf(SrqHandle srq) const {
  return HostOfObject(Peek(*state_, state_->srqs, srq, ObjectKind::kSrq));
}

const HostView* Core::HostOf(MrHandle mr) const {
  return HostOfObject(Peek(*state_, state_->mkeys, mr, ObjectKind::kMr));
}

const HostView* Core::HostOf(CmIdHandle id) const {
  return HostOfObject(Peek(*state_, state_->cm_ids, id, ObjectKind::kCmId));
}

const MkeyView* Core::View(MrHandle mr) const {
  return Peek(*state_, state_->mkeys, mr, ObjectKind::kMr);
}

const MkeyView* Core::View(MwHandle mw) const {
  return Peek(*state_, state_->mkeys, mw, ObjectKind::kMw);
}

const CqView* Core::View(CqHandle cq) const {
  return Peek(*state_, state_->cqs, cq, ObjectKind::kCq);
}

const SrqView* Core::View(SrqHandle srq) const {
  return Peek(*state_, state_->srqs, srq, ObjectKind::kSrq);
}

const QpView* Core::View(QpHandle qp) const {
  return Peek(*state_, state_->qps, qp, ObjectKind::kQp);
}

const CmIdView* Core::View(CmIdHandle id) const {
  return Peek(*state_, state_->cm_ids, id, ObjectKind::kCmId);
}

ContextHandle Core::ContextOf(AsyncSubject subject) const {
  const State& core = *state_;
  const Object* object = nullptr;
  if (const auto* qp = std::get_if<QpHandle>(&subject))
    object = Peek(core, core.qps, *qp, ObjectKind::kQp);
  if (const auto* cq = std::get_if<CqHandle>(&subject))
    object = Peek(core, core.cqs, *cq, ObjectKind::kCq);
  if (const auto* srq = std::get_if<SrqHandle>(&subject))
    object = Peek(core, core.srqs, *srq, ObjectKind::kSrq);
  return ContextHandle{object != nullptr ? object->context->handle : 0};
}

PortInfo Core::QueryPort(HostIndex index) const {
  const Host& host = *state_->hosts[index];
  return {.state = host.links_down == 0 ? PortState::kActive : PortState::kDown,
          .link_layer = host.config.link_layer,
          .mtu_bytes = host.config.mtu_bytes,
          .max_message_bytes = host.config.max_message_bytes,
          .lid = host.lid,
          .qkey_violations = host.qkey_violations};
}

}  // namespace simverbs::sim
