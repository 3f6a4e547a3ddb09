// Two simulated hosts, "a" and "b", with a connected endpoint on each.
#pragma once

#include <gmock/gmock.h>

#include "simverbs/sim/world.h"
#include "simverbs/testing/endpoint.h"
#include "simverbs/testing/matchers.h"

namespace simverbs::sim {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using testing::Endpoint;
using testing::FailedWith;
using testing::FailsWithErrno;
using ::testing::HasSubstr;
using testing::Must;
using testing::Succeeded;

class PairTest : public ::testing::Test {
 protected:
  PairTest() { testing::Connect(a, b, {.ack_timeout = 10, .retries = 2}); }

  SendRequest ToB(Opcode opcode) const {
    return {.opcode = opcode, .remote_address = b.region->iova(), .rkey = b.region->rkey()};
  }

  Completion Do(const SendRequest& request, const Sge& sge) {
    Must(ErrnoStatus(a.Send(request, sge), "post"));
    return a.Next();
  }

  World world;
  Endpoint a{world.AddHost("a")};
  Endpoint b{world.AddHost("b")};
};

}  // namespace simverbs::sim
