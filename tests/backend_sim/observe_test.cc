#include <fstream>

#include "backend_sim/pair_fixture.h"
#include "simverbs/observe/auditor.h"
#include "simverbs/observe/frames.h"

namespace simverbs::sim {
namespace {

// SIMVERBS_CAPTURE replaces the stored capture with a fresh one.
TEST(Icrcs, MatchThoseOfFramesCapturedOnSoftRoce) {
  const char* fresh = std::getenv("SIMVERBS_CAPTURE");
  std::ifstream file(fresh != nullptr ? fresh : SIMVERBS_STORED_CAPTURE, std::ios::binary);
  const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  const auto word = [&](size_t at) {
    return uint32_t{bytes.at(at)} | uint32_t{bytes.at(at + 1)} << 8 |
           uint32_t{bytes.at(at + 2)} << 16 | uint32_t{bytes.at(at + 3)} << 24;
  };
  int frames = 0;
  for (size_t at = 24; at < bytes.size(); at += 16 + word(at + 8), ++frames) {
    const size_t ip = at + 16 + 14;
    const size_t icrc = at + 16 + word(at + 8) - 4;
    EXPECT_EQ(Icrc(std::span(bytes).subspan(ip, icrc - ip)), word(icrc)) << "frame " << frames;
  }
  EXPECT_GE(frames, 12);
}

class Auditors : public ::testing::Test {
 protected:
  void Tell(const Record::What& what) { auditor.Observe({.what = what}); }
  void Retire(uint64_t sequence) {
    Tell(record::Retired{.qp = 17, .sequence = sequence, .completion = {}});
  }

  void SetUp() override {
    Tell(record::Posted{.qp = 17, .sequence = 0});
    Tell(record::Posted{.qp = 17, .sequence = 1});
  }

  Auditor auditor;
};

TEST_F(Auditors, SeeARequestCompleteTwice) {
  Retire(0);
  Retire(0);
  EXPECT_THAT(auditor.completion_breach(), HasSubstr("twice"));
}

TEST_F(Auditors, SeeARequestCompleteOutOfOrder) {
  Retire(1);
  EXPECT_THAT(auditor.completion_breach(), HasSubstr("out of order"));
}

TEST_F(Auditors, SeeARequestThatAnErrorDidNotFlush) {
  Tell(record::QpMoved{17, QpState::kError});
  Retire(0);
  Tell(record::QpMoved{17, QpState::kReset});
  EXPECT_THAT(auditor.completion_breach(), HasSubstr("never"));
}

TEST_F(Auditors, SeeDmaOutsideALiveRegion) {
  Tell(record::Registered{.address = 0x1000, .length = 7});
  Tell(record::MemoryTouched{.address = 0x1000, .length = 7});
  EXPECT_EQ(auditor.memory_breach(), "");
  Tell(record::MemoryTouched{.address = 0x1000, .length = 8});
  EXPECT_THAT(auditor.memory_breach(), HasSubstr("outside"));
}

}  // namespace
}  // namespace simverbs::sim
