// A fabric of one device, for when the library is preloaded with no simverbs-run around it. It is
// served by a process of its own, simverbs-fabric, which prints misuse reports on stderr. This
// process's descendants share it.
#pragma once

#include <string>

namespace simverbs::preload {

// Make it under a Session. Once it is destroyed, the fabric lasts only while some process is on it.
class OwnServer {
 public:
  OwnServer();
  OwnServer(const OwnServer&) = delete;
  OwnServer& operator=(const OwnServer&) = delete;
  ~OwnServer();

  // Empty if it could not start, and problem() then says why.
  const std::string& folder() const { return folder_; }
  const std::string& problem() const { return problem_; }

 private:
  int socket_ = -1;
  std::string folder_;
  std::string problem_;
};

}  // namespace simverbs::preload
