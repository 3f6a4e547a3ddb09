// Says which scenario was running when a fatal signal ends a search. The signal then takes its
// course, through any handler that the program had set.
#pragma once

#include <string>

namespace simverbs::sim {

// The handlers are in place for as long as any of these lives, on any thread.
class FatalSignalWatch {
 public:
  FatalSignalWatch();
  FatalSignalWatch(const FatalSignalWatch&) = delete;
  FatalSignalWatch& operator=(const FatalSignalWatch&) = delete;
  ~FatalSignalWatch();
};

// What goes to stderr if this thread gets such a signal while the object lives.
class LastWords {
 public:
  explicit LastWords(std::string text);
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;
  ~LastWords();

 private:
  const std::string text_;
  const std::string* const outer_;
};

}  // namespace simverbs::sim
