#include <cstring>
#include <initializer_list>

#include "simverbs/attributes.h"
#include "simverbs/errno_names.h"
#include "simverbs/events.h"
#include "simverbs/time.h"
#include "simverbs/work.h"

namespace simverbs {
namespace {

// Devices can return values that are newer than these lists.
template <typename Enum>
std::string_view NameIn(Enum value, std::initializer_list<const char*> names) {
  const auto index = static_cast<size_t>(value);
  return index < names.size() ? names.begin()[index] : "UNKNOWN";
}

}  // namespace

std::string_view Name(Opcode opcode) {
  return NameIn(opcode, {"WRITE", "WRITE_WITH_IMM", "SEND", "SEND_WITH_IMM", "READ", "CMP_AND_SWP",
                         "FETCH_AND_ADD", "LOCAL_INV", "BIND_MW", "SEND_WITH_INV"});
}

std::string_view Name(CompletionStatus status) {
  return NameIn(status,
                {"SUCCESS",          "LOC_LEN_ERR",       "LOC_QP_OP_ERR",     "LOC_EEC_OP_ERR",
                 "LOC_PROT_ERR",     "WR_FLUSH_ERR",      "MW_BIND_ERR",       "BAD_RESP_ERR",
                 "LOC_ACCESS_ERR",   "REM_INV_REQ_ERR",   "REM_ACCESS_ERR",    "REM_OP_ERR",
                 "RETRY_EXC_ERR",    "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",  "REM_INV_RD_REQ_ERR",
                 "REM_ABORT_ERR",    "INV_EECN_ERR",      "INV_EEC_STATE_ERR", "FATAL_ERR",
                 "RESP_TIMEOUT_ERR", "GENERAL_ERR"});
}

std::string_view Name(QpState state) {
  return NameIn(state, {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"});
}

std::string_view Name(PortState state) {
  return NameIn(state, {"NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER"});
}

std::string_view Name(GidType type) { return NameIn(type, {"InfiniBand", "RoCE v1", "RoCE v2"}); }

std::string_view Name(LinkLayer layer) {
  return NameIn(layer, {"InfiniBand", "InfiniBand", "Ethernet"});
}

std::string_view Name(AsyncEvent event) {
  return NameIn(
      event, {"CQ_ERR", "QP_FATAL", "QP_REQ_ERR", "QP_ACCESS_ERR", "COMM_EST", "SQ_DRAINED",
              "PATH_MIG", "PATH_MIG_ERR", "DEVICE_FATAL", "PORT_ACTIVE", "PORT_ERR", "LID_CHANGE",
              "PKEY_CHANGE", "SM_CHANGE", "SRQ_ERR", "SRQ_LIMIT_REACHED", "QP_LAST_WQE_REACHED",
              "CLIENT_REREGISTER", "GID_CHANGE"});
}

std::string_view Name(CmEventType type) {
  return NameIn(type, {"ADDR_RESOLVED", "ADDR_ERROR", "ROUTE_RESOLVED", "ROUTE_ERROR",
                       "CONNECT_REQUEST", "CONNECT_RESPONSE", "CONNECT_ERROR", "UNREACHABLE",
                       "REJECTED", "ESTABLISHED", "DISCONNECTED", "DEVICE_REMOVAL",
                       "MULTICAST_JOIN", "MULTICAST_ERROR", "ADDR_CHANGE", "TIMEWAIT_EXIT"});
}

std::string ErrnoName(int error) {
  const char* name = strerrorname_np(error);
  return name != nullptr ? name : std::to_string(error);
}

std::string DescribeErrno(int error) {
  const char* text = strerrordesc_np(error);
  return std::string(text != nullptr ? text : "Unknown error") + " (" + ErrnoName(error) + ")";
}

std::string FormatDuration(Duration duration) {
  int64_t count = duration.count();
  for (const char* unit : {"ns", "us", "ms"}) {
    if (count % 1000 != 0) return std::to_string(count) + unit;
    count /= 1000;
  }
  return std::to_string(count) + "s";
}

}  // namespace simverbs
