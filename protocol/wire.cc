#include "wire.h"

#include <endian.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace simverbs::protocol {
namespace {

constexpr uint64_t kHelloMagic = 0x73696d7665726201;  // "simverb", version 1.
constexpr size_t kHelloBytes = size_t{2} * kMessageBytes;
constexpr uint32_t kMismatchBit = 1U << 31;

constexpr size_t kCycle = 58;
constexpr size_t kRun = kCycle * 64;
constexpr auto kPattern = [] {
  std::array<std::byte, kRun + kCycle> pattern{};
  for (size_t i = 0; i < pattern.size(); ++i) pattern[i] = static_cast<std::byte>(65 + i % kCycle);
  return pattern;
}();

}  // namespace

void Encode(const Message& message, std::byte* out) {
  static_assert(sizeof(Message) == kMessageBytes);
  const Message swapped{htobe64(message.address), htobe32(message.rkey), htobe32(message.length)};
  std::memcpy(out, &swapped, sizeof swapped);
}

Message Decode(const std::byte* in) {
  Message swapped;
  std::memcpy(&swapped, in, sizeof swapped);
  return {be64toh(swapped.address), be32toh(swapped.rkey), be32toh(swapped.length)};
}

Farewell Farewell::From(const Message& message) {
  return {Duration(message.address & INT64_MAX), (message.rkey & kMismatchBit) != 0,
          uint64_t{message.rkey & ~kMismatchBit} << 32 | message.length};
}

Message Farewell::ToMessage() const {
  return {static_cast<uint64_t>(elapsed.count()),
          static_cast<uint32_t>(rounds >> 32) | (mismatch ? kMismatchBit : 0),
          static_cast<uint32_t>(rounds)};
}

Hello Hello::From(std::string_view private_data) {
  if (private_data.size() < kHelloBytes) return {};
  const auto* bytes = reinterpret_cast<const std::byte*>(private_data.data());
  const Message head = Decode(bytes);
  if (head.address != kHelloMagic || head.rkey > static_cast<uint32_t>(Mode::kFastRegister))
    return {};
  return {static_cast<Mode>(head.rkey), (head.length & 1) != 0, (head.length & 2) != 0,
          Decode(bytes + kMessageBytes).address};
}

std::string Hello::ToPrivateData() const {
  std::string data(kHelloBytes, '\0');
  auto* bytes = reinterpret_cast<std::byte*>(data.data());
  Encode({kHelloMagic, static_cast<uint32_t>(mode), (duplex ? 1U : 0) | (validate ? 2U : 0)},
         bytes);
  Encode({.address = count}, bytes + kMessageBytes);
  return data;
}

void FillPayload(uint64_t ping, std::span<std::byte> out) {
  if (out.empty()) return;
  char prefix[40] = "rdma-ping-";
  char* end = std::to_chars(prefix + 10, prefix + 32, ping).ptr;
  *end++ = ':';
  *end++ = ' ';
  size_t at = std::min(static_cast<size_t>(end - prefix), out.size());
  std::memcpy(out.data(), prefix, at);
  for (; at < out.size(); at += kRun)
    std::memcpy(&out[at], &kPattern[ping % kCycle], std::min(kRun, out.size() - at));
  out.back() = std::byte{0};
}

void SpoilPayload(std::span<std::byte> out) { std::fill(out.begin(), out.end(), std::byte{0xff}); }

}  // namespace simverbs::protocol
