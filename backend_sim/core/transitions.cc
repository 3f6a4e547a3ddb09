// The queue pair's state machine: which steps exist, and what each must and may set.
#include <bit>

#include "backend_sim/core/fabric.h"
#include "backend_sim/core/format.h"
#include "backend_sim/core/transport.h"
#include "backend_sim/core/verbs.h"

namespace simverbs::sim {
namespace {

// One bit for each attribute, in the order of ForEachAttribute.
enum AttributeBit : uint32_t {
  kAccessBit = 1 << 0,
  kPkeyBit = 1 << 1,
  kPortBit = 1 << 2,
  kQkeyBit = 1 << 3,
  kPathBit = 1 << 4,
  kMtuBit = 1 << 5,
  kRemoteQpBit = 1 << 6,
  kReceivePsnBit = 1 << 7,
  kResponderReadsBit = 1 << 8,
  kRnrTimerBit = 1 << 9,
  kSendPsnBit = 1 << 10,
  kTimeoutBit = 1 << 11,
  kRetriesBit = 1 << 12,
  kRnrRetriesBit = 1 << 13,
  kReadsBit = 1 << 14,
};

constexpr const char* kAttributeNames[] = {"access flags",
                                           "P_Key index",
                                           "port",
                                           "Q_Key",
                                           "address vector",
                                           "path MTU",
                                           "destination QP number",
                                           "receive PSN",
                                           "responder's read depth",
                                           "minimum RNR timer",
                                           "send PSN",
                                           "timeout",
                                           "retry count",
                                           "RNR retry count",
                                           "read depth"};

template <typename Visit>
void ForEachAttribute(Visit visit) {
  using A = QpAttributes;
  [&](auto... members) { (visit(members), ...); }(
      &A::access, &A::pkey_index, &A::port, &A::qkey, &A::path, &A::mtu_bytes, &A::remote_qp,
      &A::receive_psn, &A::responder_reads, &A::min_rnr_timer, &A::send_psn, &A::ack_timeout,
      &A::retries, &A::rnr_retries, &A::reads);
}

struct Masks {
  uint32_t required = 0;
  uint32_t optional = 0;
};

struct Step {
  QpState from;
  QpState to;
  Masks reliable;
  Masks datagram;
};

constexpr Masks kRunningRc = {0, kAccessBit | kRnrTimerBit};
constexpr Masks kRunningUd = {0, kQkeyBit};
constexpr uint32_t kRetryBits = kTimeoutBit | kRetriesBit | kRnrRetriesBit | kReadsBit;

constexpr Step kSteps[] = {
    {QpState::kReset,
     QpState::kInit,
     {kPkeyBit | kPortBit | kAccessBit},
     {kPkeyBit | kPortBit | kQkeyBit}},
    {QpState::kInit,
     QpState::kInit,
     {0, kPkeyBit | kPortBit | kAccessBit},
     {0, kPkeyBit | kPortBit | kQkeyBit}},
    {QpState::kInit,
     QpState::kReadyToReceive,
     {kPathBit | kMtuBit | kRemoteQpBit | kReceivePsnBit | kResponderReadsBit | kRnrTimerBit,
      kAccessBit | kPkeyBit},
     {0, kPkeyBit | kQkeyBit}},
    {QpState::kReadyToReceive,
     QpState::kReadyToSend,
     {kSendPsnBit | kRetryBits, kRunningRc.optional},
     {kSendPsnBit, kQkeyBit}},
    {QpState::kReadyToSend, QpState::kReadyToSend, kRunningRc, kRunningUd},
    {QpState::kReadyToSend, QpState::kSendDrained, {}, {}},
    {QpState::kSendDrained, QpState::kReadyToSend, kRunningRc, kRunningUd},
    {QpState::kSendDrained,
     QpState::kSendDrained,
     {0, kRunningRc.optional | kRetryBits | kPortBit | kPathBit | kResponderReadsBit | kPkeyBit},
     {0, kPkeyBit | kQkeyBit}},
};

std::optional<Masks> FindStep(const Qp& qp, QpState to) {
  if (to == QpState::kReset || (to == QpState::kError && qp.state != QpState::kReset))
    return Masks{};
  for (const Step& step : kSteps) {
    if (step.from == qp.state && step.to == to)
      return qp.type == QpType::kReliable ? step.reliable : step.datagram;
  }
  return std::nullopt;
}

// What is wrong with the step; empty if nothing is.
std::string WhyNotModify(const Qp& qp, QpState to, const QpAttributes& change) {
  const std::optional<Masks> masks = FindStep(qp, to);
  if (!masks) return "is not a step that a QP can take";
  uint32_t given = 0;
  uint32_t bit = 1;
  ForEachAttribute([&](auto member) {
    if (change.*member) given |= bit;
    bit <<= 1;
  });
  if (const uint32_t missing = masks->required & ~given)
    return std::string("lacks the ") + kAttributeNames[std::countr_zero(missing)];
  if (const uint32_t extra = given & ~(masks->required | masks->optional))
    return std::string("cannot set the ") + kAttributeNames[std::countr_zero(extra)];
  if (change.port.value_or(1) != 1)
    return Format("names port %u; the device has only port 1", *change.port);
  if (change.pkey_index.value_or(0) != 0) return "names a P_Key index beyond the table of 1";
  if (const uint32_t mtu = change.mtu_bytes.value_or(256);
      !std::has_single_bit(mtu) || mtu < 256 || mtu > qp.host->config.mtu_bytes) {
    return Format("sets a path MTU of %u on a port whose MTU is %u", mtu,
                  qp.host->config.mtu_bytes);
  }
  if (change.ack_timeout.value_or(0) > 31 || change.min_rnr_timer.value_or(0) > 31)
    return "sets a timer code above 31";
  if (change.reads.value_or(0) > qp.host->config.limits.max_reads)
    return "sets a read depth above the device's";
  return "";
}

void TakeEffect(Core& core, Qp& qp, const QpAttributes& change) {
  QpAttributes& now = qp.attributes;
  ForEachAttribute([&](auto member) {
    if (change.*member) now.*member = change.*member;
  });
  if (*now.retries > 7 || *now.rnr_retries > 7) {
    core.Report(*qp.host, MisuseKind::kBadCall,
                "a retry count above 7 does not fit its 3 bits, and is taken as 7");
    now.retries = std::min<uint8_t>(*now.retries, 7);
    now.rnr_retries = std::min<uint8_t>(*now.rnr_retries, 7);
  }
  if (change.path) qp.route = FindRoute(core, *qp.host, *change.path);
  if (change.mtu_bytes) qp.mtu_bytes = *change.mtu_bytes;
  if (change.receive_psn) qp.responder.expected_psn = *change.receive_psn & kPsnMask;
  Requester& requester = qp.requester;
  if (change.send_psn)
    requester.unacked_psn = requester.next_psn = requester.sent_psn = requester.posted_psn =
        *change.send_psn & kPsnMask;
  if (change.retries) requester.retries_left = *now.retries;
  if (change.rnr_retries) requester.rnr_retries_left = *now.rnr_retries;
}

}  // namespace

int ApplyChange(Core& core, Qp& qp, const QpAttributes& change) {
  const QpState to = change.state.value_or(qp.state);
  if (const std::string why = WhyNotModify(qp, to, change); !why.empty()) {
    return core.Report(*qp.host, MisuseKind::kBadCall,
                       std::string(Name(qp.state)) + " to " + std::string(Name(to)) + " " + why,
                       EINVAL);
  }
  if (const int error =
          change.path ? CheckPath(core, *qp.host, *change.path, "a QP's address vector") : 0)
    return error;
  if (to == QpState::kReset) {
    ResetQp(core, qp);
  } else if (to == QpState::kError) {
    FailQp(core, qp);
  } else {
    TakeEffect(core, qp, change);
    SetState(core, qp, to);
    if (!qp.sends.empty()) RequestLink(core, qp);
  }
  return 0;
}

int ModifyQp(Core& core, Qp& qp, const QpAttributes& change) {
  if (const int error = core.Enter(*qp.host, Call::kModifyQp)) return error;
  return ApplyChange(core, qp, change);
}

QpAttributes QueryQp(const Qp& qp) {
  QpAttributes attributes = qp.attributes;
  attributes.state = qp.state;
  attributes.send_psn = static_cast<uint32_t>(qp.requester.sent_psn) & kPsnMask;
  attributes.receive_psn = qp.responder.expected_psn;
  return attributes;
}

}  // namespace simverbs::sim
