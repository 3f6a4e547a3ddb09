#include "simverbs/queue_pair.h"

namespace simverbs {

absl::Status QueuePair::AttachMulticast(const Gid& /*group*/, uint16_t /*lid*/) {
  return ErrnoStatus(EOPNOTSUPP, "attach_mcast");
}

absl::Status QueuePair::DetachMulticast(const Gid& /*group*/, uint16_t /*lid*/) {
  return ErrnoStatus(EOPNOTSUPP, "detach_mcast");
}

absl::StatusOr<int> Drain(QueuePair& qp, uint64_t marker) {
  SIMVERBS_RETURN_IF_ERROR(qp.Modify({.state = QpState::kError}));
  SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(
      Post(qp, SendRequest{.id = marker, .opcode = Opcode::kWrite}).error, "post the send marker"));
  if (qp.has_srq()) return 1;
  // siw refuses a receive that has no SGE.
  const Sge nothing;
  SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(Post(qp, ReceiveRequest{marker, {&nothing, 1}}).error,
                                       "post the receive marker"));
  // Soft-RoCE flushes a receive posted in error only at the next modify.
  SIMVERBS_RETURN_IF_ERROR(qp.Modify({.state = QpState::kError}));
  return 2;
}

QpAttributes RcStep(QpState state, const QpEndpoint& local, const QpEndpoint& remote,
                    const RcSettings& settings) {
  switch (state) {
    case QpState::kInit:
      return {.state = state, .access = settings.access, .pkey_index = 0, .port = settings.port};
    case QpState::kReadyToReceive: {
      Path path{.lid = remote.lid,
                .port = settings.port,
                .source_gid_index = settings.gid_index,
                .traffic_class = settings.traffic_class,
                .flow_label = settings.flow_label};
      if (remote.gid != Gid{}) path.gid = remote.gid;
      return {.state = state,
              .path = path,
              .mtu_bytes = settings.mtu_bytes,
              .remote_qp = remote.qp_num,
              .receive_psn = remote.psn,
              .responder_reads = settings.reads,
              .min_rnr_timer = settings.min_rnr_timer};
    }
    case QpState::kReadyToSend:
      return {.state = state,
              .send_psn = local.psn,
              .ack_timeout = settings.ack_timeout,
              .retries = settings.retries,
              .rnr_retries = settings.rnr_retries,
              .reads = settings.reads};
    default: return {.state = state};
  }
}

absl::Status ConnectByHand(QueuePair& qp, const QpEndpoint& local, const QpEndpoint& remote,
                           const RcSettings& settings) {
  for (const QpState state : {QpState::kInit, QpState::kReadyToReceive, QpState::kReadyToSend}) {
    SIMVERBS_RETURN_IF_ERROR(qp.Modify(RcStep(state, local, remote, settings)));
  }
  return absl::OkStatus();
}

absl::Status ConnectUnreliable(QueuePair& qp, const QpEndpoint& local, const QpEndpoint& remote,
                               const RcSettings& settings) {
  SIMVERBS_RETURN_IF_ERROR(qp.Modify(RcStep(QpState::kInit, local, remote, settings)));
  QpAttributes ready_to_receive = RcStep(QpState::kReadyToReceive, local, remote, settings);
  ready_to_receive.responder_reads.reset();
  ready_to_receive.min_rnr_timer.reset();
  SIMVERBS_RETURN_IF_ERROR(qp.Modify(ready_to_receive));
  return qp.Modify({.state = QpState::kReadyToSend, .send_psn = local.psn});
}

absl::Status ActivateDatagram(QueuePair& qp, uint8_t port, uint32_t qkey) {
  SIMVERBS_RETURN_IF_ERROR(
      qp.Modify({.state = QpState::kInit, .pkey_index = 0, .port = port, .qkey = qkey}));
  SIMVERBS_RETURN_IF_ERROR(qp.Modify({.state = QpState::kReadyToReceive}));
  return qp.Modify({.state = QpState::kReadyToSend, .send_psn = 0});
}

}  // namespace simverbs
