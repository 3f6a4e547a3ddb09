// Errno values by name. Safe on any thread.
#pragma once

#include <string>

namespace simverbs {

// "ENOMEM"; the number where it has no name.
std::string ErrnoName(int error);

// "Cannot allocate memory (ENOMEM)".
std::string DescribeErrno(int error);

}  // namespace simverbs
