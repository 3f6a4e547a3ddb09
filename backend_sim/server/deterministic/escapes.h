// The reasons why a deterministic run may not repeat, in words.
#pragma once

#include <string>
#include <vector>

#include "simverbs/channel/turns.h"

namespace simverbs::server {

class Escapes {
 public:
  // Each text is kept once, and only the first 100 are.
  void Add(const std::string& text);
  // `thread` has written its subject, and `program` names its process.
  void Add(channel::Escape escape, const std::string& program, const channel::ThreadSlot& thread);

  const std::vector<std::string>& all() const { return texts_; }
  // Whether something that keeps real time may now act on the run at any moment.
  bool involve_outsiders() const { return involve_outsiders_; }

 private:
  std::vector<std::string> texts_;
  bool involve_outsiders_ = false;
};

}  // namespace simverbs::server
