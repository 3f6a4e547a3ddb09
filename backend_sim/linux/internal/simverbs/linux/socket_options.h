// The options of one TCP or UDP socket. It checks and keeps every option that it knows, as Linux
// does, whether or not the model acts on it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "simverbs/linux/file.h"
#include "simverbs/time.h"

namespace simverbs::linux_model {

class SocketOptions {
 public:
  SocketOptions(bool is_tcp, bool is_ipv6) : is_tcp_(is_tcp), is_ipv6_(is_ipv6) {}

  // Values are the bytes that setsockopt takes and getsockopt gives.
  Result Set(int level, int name, std::string_view value);
  Result Get(int level, int name, std::string& value) const;

  // These are for options that exist.
  int Number(int level, int name) const;
  bool IsSet(int level, int name) const { return values_.contains({level, name}); }
  // SO_RCVTIMEO or SO_SNDTIMEO; kNever for none.
  Duration Timeout(int name) const;
  bool resets_on_close() const;

 private:
  bool HasLevel(int level) const;

  bool is_tcp_;
  bool is_ipv6_;
  std::map<std::pair<int, int>, std::string> values_;  // Those that have been set.
};

// The bytes of a plain value, and back. What is missing reads as zeros.
template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename T>
T FromBytes(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace simverbs::linux_model
