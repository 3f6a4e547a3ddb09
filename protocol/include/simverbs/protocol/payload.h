// What a ping carries, for an observer that checks the data itself. Safe on any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace simverbs::protocol {

// "rdma-ping-N: ", then the bytes 65 to 122 over and over from 65 + N mod 58, and a NUL last.
void FillPayload(uint64_t ping, std::span<std::byte> out);

}  // namespace simverbs::protocol
