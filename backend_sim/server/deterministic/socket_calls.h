// Answers the calls on one modelled socket. It turns addresses, options and messages from the forms
// that system calls have into the model's, and back.
#pragma once

#include <cstdint>

#include "simverbs/linux/socket.h"
#include "simverbs/wire/file_calls.h"

namespace simverbs::server {

// `call` is in memory that the process can write, and may hold anything.
int64_t AnswerSocketCall(linux_model::Socket& socket, wire::FileCall& call);

void PutAddress(const linux_model::Endpoint& endpoint, bool is_ipv6, wire::FileCall& reply);

}  // namespace simverbs::server
