// Between the interface's plain types and libibverbs' structs. The simulator's server shares this,
// in the other direction, so it uses no Abseil and calls nothing in rdma-core.
#pragma once

#include <infiniband/verbs.h>

#include "simverbs/attributes.h"

namespace simverbs::ibverbs {

ibv_ah_attr ToIbv(const Path& path);
Path FromIbv(const ibv_ah_attr& attr);

// Fills `attr`, and returns the mask of what was set.
int ToIbv(const QpAttributes& attributes, ibv_qp_attr& attr);
QpAttributes FromIbv(const ibv_qp_attr& attr, int mask);

// The mask bits that QpAttributes has members for.
inline constexpr int kKnownQpMask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX |
                                    IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_AV | IBV_QP_PATH_MTU |
                                    IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                                    IBV_QP_MIN_RNR_TIMER | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
                                    IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

ibv_qp_cap ToIbv(const QpCapacity& capacity);
QpCapacity FromIbv(const ibv_qp_cap& cap);

// Both give 0 for what is not an MTU.
ibv_mtu MtuCode(uint32_t bytes);
uint32_t MtuBytes(ibv_mtu code);

}  // namespace simverbs::ibverbs
