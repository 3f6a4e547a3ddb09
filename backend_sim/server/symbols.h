// From a place in a program to the name of its function. Safe on any thread.
#pragma once

#include <string>

#include "simverbs/wire/calls.h"

namespace simverbs::server {

// The innermost function that is the program's own, and not one of those that rdma-core's headers
// put into it. Where the file has no symbols, "file+0x1234", which addr2line takes.
std::string FunctionAt(const wire::NameSite& site);

}  // namespace simverbs::server
