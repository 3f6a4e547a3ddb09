#include "simverbs/ibv_structs/convert.h"

#include <rdma/rdma_cma.h>

#include <algorithm>
#include <cstddef>

#include "simverbs/events.h"
#include "simverbs/work.h"

namespace simverbs::ibverbs {
namespace {

template <typename Ours, typename Theirs>
constexpr bool Same(std::initializer_list<Ours> ours, std::initializer_list<Theirs> theirs) {
  return std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end(),
                    [](Ours a, Theirs b) { return static_cast<int>(a) == static_cast<int>(b); });
}

// Values cross with a cast, and SGE lists without a copy.
static_assert(sizeof(Sge) == sizeof(ibv_sge) &&
              offsetof(Sge, length) == offsetof(ibv_sge, length) &&
              offsetof(Sge, lkey) == offsetof(ibv_sge, lkey));
static_assert(Same({Access::kLocalWrite, Access::kRemoteWrite, Access::kRemoteRead,
                    Access::kRemoteAtomic, Access::kBindWindow, Access::kZeroBased},
                   {IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_READ,
                    IBV_ACCESS_REMOTE_ATOMIC, IBV_ACCESS_MW_BIND, IBV_ACCESS_ZERO_BASED}));
static_assert(Same({SendFlags::kFence, SendFlags::kSignaled, SendFlags::kSolicited,
                    SendFlags::kInline},
                   {IBV_SEND_FENCE, IBV_SEND_SIGNALED, IBV_SEND_SOLICITED, IBV_SEND_INLINE}));
static_assert(Same({CompletionFlags::kGrh, CompletionFlags::kImmediate,
                    CompletionFlags::kInvalidated},
                   {IBV_WC_GRH, IBV_WC_WITH_IMM, IBV_WC_WITH_INV}));
static_assert(
    Same({Opcode::kWrite, Opcode::kWriteWithImmediate, Opcode::kSend, Opcode::kSendWithImmediate,
          Opcode::kRead, Opcode::kCompareSwap, Opcode::kFetchAdd, Opcode::kLocalInvalidate,
          Opcode::kBindWindow, Opcode::kSendWithInvalidate},
         {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND, IBV_WR_SEND_WITH_IMM,
          IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD,
          IBV_WR_LOCAL_INV, IBV_WR_BIND_MW, IBV_WR_SEND_WITH_INV}));
static_assert(Same({CompletionOpcode::kSend, CompletionOpcode::kWrite, CompletionOpcode::kRead,
                    CompletionOpcode::kCompareSwap, CompletionOpcode::kFetchAdd,
                    CompletionOpcode::kBindWindow, CompletionOpcode::kLocalInvalidate,
                    CompletionOpcode::kReceive, CompletionOpcode::kReceiveWriteWithImmediate},
                   {IBV_WC_SEND, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ, IBV_WC_COMP_SWAP,
                    IBV_WC_FETCH_ADD, IBV_WC_BIND_MW, IBV_WC_LOCAL_INV, IBV_WC_RECV,
                    IBV_WC_RECV_RDMA_WITH_IMM}));
static_assert(Same({CompletionStatus::kLocalLengthError, CompletionStatus::kLocalProtectionError,
                    CompletionStatus::kFlushed, CompletionStatus::kWindowBindError,
                    CompletionStatus::kRemoteInvalidRequest, CompletionStatus::kRemoteAccessError,
                    CompletionStatus::kRetryExceeded, CompletionStatus::kRnrRetryExceeded,
                    CompletionStatus::kGeneralError},
                   {IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR,
                    IBV_WC_MW_BIND_ERR, IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_ACCESS_ERR,
                    IBV_WC_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR, IBV_WC_GENERAL_ERR}));
static_assert(Same({QpState::kReset, QpState::kInit, QpState::kReadyToReceive,
                    QpState::kReadyToSend, QpState::kSendDrained, QpState::kError},
                   {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD,
                    IBV_QPS_ERR}));
static_assert(Same({QpType::kReliable, QpType::kUnreliable, QpType::kDatagram},
                   {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}));
static_assert(Same({WindowType::kType1, WindowType::kType2}, {IBV_MW_TYPE_1, IBV_MW_TYPE_2}));
static_assert(Same({PortState::kDown, PortState::kActive}, {IBV_PORT_DOWN, IBV_PORT_ACTIVE}));
static_assert(Same({LinkLayer::kInfiniBand, LinkLayer::kEthernet},
                   {IBV_LINK_LAYER_INFINIBAND, IBV_LINK_LAYER_ETHERNET}));
static_assert(Same({GidType::kInfiniBand, GidType::kRoceV1, GidType::kRoceV2},
                   {IBV_GID_TYPE_IB, IBV_GID_TYPE_ROCE_V1, IBV_GID_TYPE_ROCE_V2}));
static_assert(Same({AsyncEvent::kCqError, AsyncEvent::kQpAccessError, AsyncEvent::kDeviceFatal,
                    AsyncEvent::kPortError, AsyncEvent::kSrqLimitReached,
                    AsyncEvent::kLastWqeReached, AsyncEvent::kGidChange},
                   {IBV_EVENT_CQ_ERR, IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_DEVICE_FATAL,
                    IBV_EVENT_PORT_ERR, IBV_EVENT_SRQ_LIMIT_REACHED, IBV_EVENT_QP_LAST_WQE_REACHED,
                    IBV_EVENT_GID_CHANGE}));
static_assert(
    Same({CmEventType::kAddressResolved, CmEventType::kConnectRequest, CmEventType::kRejected,
          CmEventType::kEstablished, CmEventType::kDeviceRemoval, CmEventType::kTimewaitExit},
         {RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_CONNECT_REQUEST, RDMA_CM_EVENT_REJECTED,
          RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_DEVICE_REMOVAL, RDMA_CM_EVENT_TIMEWAIT_EXIT}));

// The attributes that cross with a cast.
template <typename Visit>
void ForEachPlainAttribute(Visit visit) {
  visit(IBV_QP_STATE, &QpAttributes::state, &ibv_qp_attr::qp_state);
  visit(IBV_QP_ACCESS_FLAGS, &QpAttributes::access, &ibv_qp_attr::qp_access_flags);
  visit(IBV_QP_PKEY_INDEX, &QpAttributes::pkey_index, &ibv_qp_attr::pkey_index);
  visit(IBV_QP_PORT, &QpAttributes::port, &ibv_qp_attr::port_num);
  visit(IBV_QP_QKEY, &QpAttributes::qkey, &ibv_qp_attr::qkey);
  visit(IBV_QP_DEST_QPN, &QpAttributes::remote_qp, &ibv_qp_attr::dest_qp_num);
  visit(IBV_QP_RQ_PSN, &QpAttributes::receive_psn, &ibv_qp_attr::rq_psn);
  visit(IBV_QP_MAX_DEST_RD_ATOMIC, &QpAttributes::responder_reads,
        &ibv_qp_attr::max_dest_rd_atomic);
  visit(IBV_QP_MIN_RNR_TIMER, &QpAttributes::min_rnr_timer, &ibv_qp_attr::min_rnr_timer);
  visit(IBV_QP_SQ_PSN, &QpAttributes::send_psn, &ibv_qp_attr::sq_psn);
  visit(IBV_QP_TIMEOUT, &QpAttributes::ack_timeout, &ibv_qp_attr::timeout);
  visit(IBV_QP_RETRY_CNT, &QpAttributes::retries, &ibv_qp_attr::retry_cnt);
  visit(IBV_QP_RNR_RETRY, &QpAttributes::rnr_retries, &ibv_qp_attr::rnr_retry);
  visit(IBV_QP_MAX_QP_RD_ATOMIC, &QpAttributes::reads, &ibv_qp_attr::max_rd_atomic);
}

}  // namespace

ibv_mtu MtuCode(uint32_t bytes) {
  for (int code = IBV_MTU_256; code <= IBV_MTU_4096; ++code) {
    if (bytes == 128U << code) return static_cast<ibv_mtu>(code);
  }
  return {};
}

uint32_t MtuBytes(ibv_mtu code) {
  return code >= IBV_MTU_256 && code <= IBV_MTU_4096 ? 128U << code : 0;
}

ibv_ah_attr ToIbv(const Path& path) {
  ibv_ah_attr attr{};
  attr.dlid = path.lid;
  attr.sl = path.service_level;
  attr.port_num = path.port;
  if (!path.gid) return attr;
  attr.is_global = 1;
  std::copy(path.gid->begin(), path.gid->end(), attr.grh.dgid.raw);
  attr.grh.sgid_index = path.source_gid_index;
  attr.grh.traffic_class = path.traffic_class;
  attr.grh.hop_limit = path.hop_limit;
  attr.grh.flow_label = path.flow_label;
  return attr;
}

Path FromIbv(const ibv_ah_attr& attr) {
  Path path{.lid = attr.dlid, .port = attr.port_num, .service_level = attr.sl};
  if (attr.is_global == 0) return path;
  std::copy_n(attr.grh.dgid.raw, sizeof(Gid), path.gid.emplace().begin());
  path.source_gid_index = attr.grh.sgid_index;
  path.traffic_class = attr.grh.traffic_class;
  path.hop_limit = attr.grh.hop_limit;
  path.flow_label = attr.grh.flow_label;
  return path;
}

int ToIbv(const QpAttributes& attributes, ibv_qp_attr& attr) {
  int mask = (attributes.path ? IBV_QP_AV : 0) | (attributes.mtu_bytes ? IBV_QP_PATH_MTU : 0);
  ForEachPlainAttribute([&]<typename Theirs>(int bit, auto ours, Theirs ibv_qp_attr::*theirs) {
    if (!(attributes.*ours)) return;
    attr.*theirs = static_cast<Theirs>(*(attributes.*ours));
    mask |= bit;
  });
  if (attributes.path) attr.ah_attr = ToIbv(*attributes.path);
  if (attributes.mtu_bytes) attr.path_mtu = MtuCode(*attributes.mtu_bytes);
  return mask;
}

QpAttributes FromIbv(const ibv_qp_attr& attr, int mask) {
  QpAttributes attributes;
  ForEachPlainAttribute(
      [&]<typename Ours>(int bit, std::optional<Ours> QpAttributes::*ours, auto theirs) {
        if ((mask & bit) != 0) attributes.*ours = static_cast<Ours>(attr.*theirs);
      });
  if ((mask & IBV_QP_AV) != 0) attributes.path = FromIbv(attr.ah_attr);
  if ((mask & IBV_QP_PATH_MTU) != 0) attributes.mtu_bytes = MtuBytes(attr.path_mtu);
  return attributes;
}

ibv_qp_cap ToIbv(const QpCapacity& capacity) {
  return {capacity.send_depth, capacity.receive_depth, capacity.send_sges, capacity.receive_sges,
          capacity.inline_bytes};
}

QpCapacity FromIbv(const ibv_qp_cap& cap) {
  return {cap.max_send_wr, cap.max_recv_wr, cap.max_send_sge, cap.max_recv_sge,
          cap.max_inline_data};
}

}  // namespace simverbs::ibverbs
