// Values as bytes, a field at a time, for two ends on one machine. The reader trusts nothing: it
// never reads past its input, and never allocates more than that input could fill. Safe on any
// thread.
//
// A struct takes part by listing its members with SIMVERBS_FIELDS, or by an overload of FieldsOf.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace simverbs::channel {

#define SIMVERBS_FIELDS(...) \
  auto Fields() { return std::tie(__VA_ARGS__); }

template <typename T>
struct FieldsOf {
  static auto Of(T& value) { return value.Fields(); }
};

template <typename T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

class Writer {
 public:
  Writer() { bytes_.reserve(256); }

  const std::string& bytes() const& { return bytes_; }
  std::string bytes() && { return std::move(bytes_); }

  template <Scalar T>
  void Put(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void Put(const std::chrono::nanoseconds& value) { Put(value.count()); }

  void Put(const std::string& text) {
    Put(static_cast<uint32_t>(text.size()));
    bytes_ += text;
  }

  template <typename T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }

  template <typename T>
  void Put(const std::vector<T>& values) {
    Put(static_cast<uint32_t>(values.size()));
    for (const T& value : values) Put(value);
  }

  template <typename T, size_t kSize>
  void Put(const std::array<T, kSize>& values) {
    for (const T& value : values) Put(value);
  }

  template <typename T>
  void Put(const T& value) {
    if constexpr (!std::is_empty_v<T>)
      std::apply([this](const auto&... fields) { (this->Put(fields), ...); },
                 FieldsOf<T>::Of(const_cast<T&>(value)));
  }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}

  // Whether all that was asked for was there, and nothing more.
  bool finished() const { return !failed_ && bytes_.empty(); }

  template <Scalar T>
  void Get(T& value) {
    const std::string_view bytes = Take(sizeof value);
    if (!failed_) std::memcpy(&value, bytes.data(), sizeof value);
  }

  void Get(bool& value) {
    uint8_t byte = 0;
    Get(byte);
    value = byte != 0;
  }

  void Get(std::chrono::nanoseconds& value) {
    int64_t count = 0;
    Get(count);
    value = std::chrono::nanoseconds(count);
  }

  void Get(std::string& text) {
    uint32_t size = 0;
    Get(size);
    text = Take(size);
  }

  template <typename T>
  void Get(std::optional<T>& value) {
    bool present = false;
    Get(present);
    value.reset();
    if (present) Get(value.emplace());
  }

  template <typename T>
  void Get(std::vector<T>& values) {
    uint32_t size = 0;
    Get(size);
    values.clear();
    while (values.size() < size && !failed_) Get(values.emplace_back());
  }

  template <typename T, size_t kSize>
  void Get(std::array<T, kSize>& values) {
    for (T& value : values) Get(value);
  }

  template <typename T>
  void Get(T& value) {
    if constexpr (!std::is_empty_v<T>)
      std::apply([this](auto&... fields) { (this->Get(fields), ...); }, FieldsOf<T>::Of(value));
  }

 private:
  std::string_view Take(size_t size) {
    if (size > bytes_.size()) failed_ = true;
    if (failed_) return {};
    const std::string_view taken = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return taken;
  }

  std::string_view bytes_;
  bool failed_ = false;
};

}  // namespace simverbs::channel
