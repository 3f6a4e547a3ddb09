#include "simverbs/observe/misuse_log.h"

#include <string>

namespace simverbs::sim {

void MisuseLog::Observe(const Record& record) {
  const auto& misused = std::get<record::Misused>(record.what);
  if (reports_.size() >= kMaxKept && misused.kind != MisuseKind::kLeak) return;
  reports_.push_back(
      {misused.kind, record.time, core_.host(record.host).config.name, std::string(misused.text)});
}

}  // namespace simverbs::sim
