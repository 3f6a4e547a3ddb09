// The bytes of the protocol. Every number is big-endian.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "simverbs/protocol/config.h"
#include "simverbs/protocol/payload.h"

namespace simverbs::protocol {

inline constexpr uint32_t kMessageBytes = 16;

// An advertisement of a buffer. As a go-ahead its content means nothing.
struct Message {
  bool operator==(const Message&) const = default;

  uint64_t address = 0;
  uint32_t rkey = 0;
  uint32_t length = 0;
};

void Encode(const Message& message, std::byte* out);
Message Decode(const std::byte* in);

// The message that ends a test mode's run.
struct Farewell {
  static Farewell From(const Message& message);
  Message ToMessage() const;

  Duration elapsed{};     // The address field.
  bool mismatch = false;  // The top bit of the rkey field.
  uint64_t rounds = 0;    // The other 63 bits.
};

// The test modes look alike on the wire until one goes wrong, so their ends name the mode in the
// connection's private data. A ping sends none, as rping and krping do.
struct Hello {
  // A ping's, unless `private_data` holds a valid hello.
  static Hello From(std::string_view private_data);
  std::string ToPrivateData() const;

  Mode mode = Mode::kPing;
  bool duplex = false;
  bool validate = false;
  uint64_t count = 0;
};

// The private data of a reject that means "another bandwidth client has its turn".
inline constexpr std::string_view kBusy = "simverbs: busy";

// Fills with a byte that no payload has, so that stale data cannot pass.
void SpoilPayload(std::span<std::byte> out);

}  // namespace simverbs::protocol
