#include "backend_sim/observe/misuse_log.h"

#include "backend_sim/core/format.h"

namespace simverbs::sim {

void MisuseLog::Observe(const Record& record) {
  if (reports_.size() < kMaxKept || record.misuse == MisuseKind::kLeak)
    reports_.push_back(
        {record.misuse, record.time, record.host->config.name, std::string(record.text)});
}

void ReportLeaks(const Core& core) {
  for (const auto& host : core.hosts) {
    for (size_t kind = 0; kind < kObjectKinds; ++kind) {
      if (host->live[kind] != 0)
        core.Report(*host, MisuseKind::kLeak,
                    Count(host->live[kind], NounOf(static_cast<ObjectKind>(kind))) + " leaked");
    }
  }
}

}  // namespace simverbs::sim
