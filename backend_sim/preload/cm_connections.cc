// librdmacm's calls from connect to disconnect.
#include "backend_ibverbs/convert.h"
#include "backend_sim/core/cm.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

// Without parameters, or with 0xff for a depth, a connect asks for the device's most and an accept
// agrees to what was asked.
ConnectParams ParamsFor(const sim::CmId& end, const rdma_conn_param* given) {
  const auto most = static_cast<uint8_t>(end.host->config.limits.max_reads);
  ConnectParams params{.responder_reads = end.passive ? end.theirs.reads : most,
                       .reads = end.passive ? end.theirs.responder_reads : most,
                       .retries = 7,
                       .rnr_retries = 7};
  if (given == nullptr) return params;
  if (given->private_data != nullptr)
    params.private_data.assign(static_cast<const char*>(given->private_data),
                               given->private_data_len);
  if (given->responder_resources != RDMA_MAX_RESP_RES)
    params.responder_reads = given->responder_resources;
  if (given->initiator_depth != RDMA_MAX_INIT_DEPTH) params.reads = given->initiator_depth;
  params.retries = given->retry_count;
  params.rnr_retries = given->rnr_retry_count;
  params.qp_num = given->qp_num;
  return params;
}

template <typename Call>
int Offer(rdma_cm_id* raw, const rdma_conn_param* given, Call call) {
  const int result = OnEnd(raw, [&](Guard& guard, sim::CmId& end) {
    return call(guard.core(), end, ParamsFor(end, given));
  });
  return result != 0 ? result : Complete(raw);
}

}  // namespace

extern "C" {

int rdma_connect(rdma_cm_id* id, rdma_conn_param* params) {
  return Offer(id, params, sim::CmConnect);
}
int rdma_accept(rdma_cm_id* id, rdma_conn_param* params) {
  return Offer(id, params, sim::CmAccept);
}

int rdma_reject(rdma_cm_id* id, const void* data, uint8_t bytes) {
  return OnEnd(id, [&](Guard& guard, sim::CmId& end) {
    return CmReject(guard.core(), end,
                    {static_cast<const char*>(data), data != nullptr ? bytes : size_t{0}});
  });
}

int rdma_establish(rdma_cm_id* id) {
  return OnEnd(id, [](Guard& guard, sim::CmId& end) { return CmEstablish(guard.core(), end); });
}

// ESTABLISHED comes with the RTU in any case, because the REP is sent until there is one.
int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  return OnEnd(id, [&](Guard& /*guard*/, const sim::CmId& end) {
    if (event == IBV_EVENT_COMM_EST && end.state == sim::CmId::State::kEstablished) return EISCONN;
    return event == IBV_EVENT_COMM_EST && end.state == sim::CmId::State::kRepSent ? 0 : EINVAL;
  });
}

int rdma_disconnect(rdma_cm_id* id) {
  const int result =
      OnEnd(id, [](Guard& guard, sim::CmId& end) { return CmDisconnect(guard.core(), end); });
  return result != 0 ? result : Complete(id);
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attr, int* mask) {
  return OnEnd(id, [&](Guard& guard, const sim::CmId& end) {
    const std::optional<QpAttributes> step =
        CmStepTo(guard.core(), end, static_cast<QpState>(attr->qp_state));
    if (!step) return EINVAL;
    *attr = {};
    *mask = ibverbs::ToIbv(*step, *attr);
    return 0;
  });
}

}  // extern "C"
}  // namespace simverbs::preload
