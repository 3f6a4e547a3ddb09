// A line on stderr that rewrites itself, if that is a terminal and the work has lasted a second.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace simverbs::tools {

class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { Clear(); }

  bool due() const { return terminal_ && std::chrono::steady_clock::now() >= next_; }
  void Show(const std::string& text);
  // "120 of 800 scenarios", if it is due.
  void ShowCount(uint64_t done, uint64_t total, const char* things);
  void Clear();

 private:
  bool terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace simverbs::tools
