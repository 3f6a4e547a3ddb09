// The descriptors that processes hold in place of modelled files, as channel/file_calls.h
// describes. It gives each file its id, and learns from the kernel when the last descriptor has
// gone.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "descriptor.h"
#include "simverbs/channel/file_calls.h"

namespace simverbs::server {

class Placeholders {
 public:
  // `table` must outlive it. If it cannot be made, ok() is false and errno is set.
  explicit Placeholders(channel::FileTable& table);
  bool ok() const { return closes_.valid() && sender_.valid(); }
  // The processes' channel::kPlaceholdersFd.
  int receiver() const { return receiver_.get(); }

  // The id that Open will use; channel::kMaxFiles if there is none.
  channel::FileId next_id() const { return free_ids_.empty() ? ids_used_ : *free_ids_.begin(); }
  // Sends a new placeholder to the receiver. False if we have no descriptors left.
  bool Open();
  // The files whose placeholders have been closed since the last call, the lowest id first.
  std::vector<channel::FileId> TakeClosed();
  // The id of a closed file may be used again.
  void Release(channel::FileId id);

 private:
  channel::FileTable& table_;
  const Descriptor closes_;  // An epoll of our ends.
  Descriptor sender_;
  Descriptor receiver_;
  std::map<channel::FileId, Descriptor> own_ends_;
  std::set<channel::FileId> free_ids_;
  channel::FileId ids_used_ = 0;
};

}  // namespace simverbs::server
