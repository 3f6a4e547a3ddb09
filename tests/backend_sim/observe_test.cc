#include <fstream>

#include "backend_sim/observe/auditor.h"
#include "backend_sim/observe/frames.h"
#include "tests/backend_sim/pair_fixture.h"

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
  void Tell(Record::Kind kind, uint64_t sequence, std::string_view text = "") {
    auditor.Observe({.kind = kind, .qp = 17, .sequence = sequence, .text = text});
  }

  void SetUp() override {
    Tell(Record::kPosted, 0);
    Tell(Record::kPosted, 1);
  }

  Auditor auditor;
};

TEST_F(Auditors, SeeARequestCompleteTwice) {
  Tell(Record::kRetired, 0);
  Tell(Record::kRetired, 0);
  EXPECT_THAT(auditor.completion_breach(), HasSubstr("twice"));
}

TEST_F(Auditors, SeeARequestCompleteOutOfOrder) {
  Tell(Record::kRetired, 1);
  EXPECT_THAT(auditor.completion_breach(), HasSubstr("out of order"));
}

TEST_F(Auditors, SeeARequestThatAnErrorDidNotFlush) {
  Tell(Record::kQpState, 0, "ERR");
  Tell(Record::kRetired, 0);
  Tell(Record::kQpState, 0, "RESET");
  EXPECT_THAT(auditor.completion_breach(), HasSubstr("never"));
}

TEST_F(Auditors, SeeDmaOutsideALiveRegion) {
  const std::array<std::byte, 8> memory{};
  auditor.Observe({.kind = Record::kRegistered, .memory = std::span(memory).first(7)});
  auditor.Observe({.kind = Record::kDma, .memory = std::span(memory).first(7)});
  EXPECT_EQ(auditor.memory_breach(), "");
  auditor.Observe({.kind = Record::kDma, .memory = memory});
  EXPECT_THAT(auditor.memory_breach(), HasSubstr("outside"));
}

}  // namespace
}  // namespace simverbs::sim
