#include "simverbs/observe/misuse_log.h"

#include <ostream>
#include <string>

#include "simverbs/text/words.h"

namespace simverbs::sim {

void MisuseLog::Observe(const Record& record) {
  const auto& misused = std::get<record::Misused>(record.what);
  std::vector<Misuse>& list = misused.is_note() ? notes_ : reports_;
  if (misused.kind != MisuseKind::kLeak) {
    std::tuple key(misused.is_note(), record.device, WithoutNumbers(misused.text));
    if (const auto known = places_.find(key); known != places_.end()) {
      ++list[known->second].count;
      return;
    }
    if (list.size() >= kMaxKept) return;
    places_.emplace(std::move(key), list.size());
  }
  list.push_back({misused.kind, record.time, core_.device(record.device).config.name,
                  std::string(misused.text)});
}

void PrintTo(const Misuse& misuse, std::ostream* out) {
  *out << misuse.host << ": " << misuse.text;
  if (misuse.count > 1) *out << " (" << misuse.count << " times)";
}

}  // namespace simverbs::sim
