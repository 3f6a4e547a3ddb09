#include "simverbs/sim/script.h"

#include "backend_sim/pair_fixture.h"
#include "simverbs/faults/catalogue.h"
#include "simverbs/text/words.h"

namespace simverbs::sim {
namespace {

std::string ErrorIn(std::string_view text) {
  return ToString(ParseScript(text, {.hosts = {"client", "server"}}).error.value_or(ScriptError{}),
                  "f");
}

TEST(Scripts, MeanTheSameHoweverTheyAreTyped) {
  using namespace std::string_literals;
  for (const std::string& text :
       {"on client packet 3..7: delay 40us\n"s, "\ufeffON Client PACKET 3..7 : DELAY 40 US"s,
        "\r\n\ton\tclient  packet 3 .. 7:delay 40\u00b5s # late\r\n"s,
        "# note\ron client packet 3..7: delay 0.04ms\r"s,
        "on\u00a0client packet 3..7: delay 40 \u03bcs"s, "on client packet 3..7: delay 40\xb5s"s}) {
    EXPECT_THAT(ParseScript(text).rules,
                ElementsAre(On("client").Packet(Which::Range(3, 7)).Delay(40us)))
        << text;
  }
  std::string utf16 = "\xff\xfe";
  for (const char c : "at 1s: crash b\r\n"s) utf16 += {c, '\0'};
  EXPECT_THAT(ParseScript(utf16).rules, ElementsAre(At(1s).Crash("b")));
}

TEST(Scripts, TakeNamesAsTheManualsSpellThem) {
  EXPECT_THAT(
      ParseScript("on a call ibv_reg_mr 5 %: fail enomem\non a read every 4: status "
                  "IBV_WC_REM_ACCESS_ERR\nat 1ms: pause b 2ms\nat 1ms: link_down 2ms b")
          .rules,
      ElementsAre(On("a").Call(Call::kRegMr, Which::Percent(5)).Fail(ENOMEM),
                  On("a").Read(Which::Every(4)).Status(CompletionStatus::kRemoteAccessError),
                  At(1ms).Pause(2ms, "b"), At(1ms).LinkDown(2ms, "b")));
}

TEST(Scripts, MistakesGetTheirPlaceAndTheNearestWord) {
  EXPECT_EQ(ErrorIn("\n\ton clinet send 3: corrupt"),
            "f:2:5: unknown host 'clinet'; did you mean 'client'?");
  EXPECT_EQ(ErrorIn("on client sned 3: corrupt"),
            "f:1:11: unknown event 'sned'; did you mean 'send'?");
  EXPECT_EQ(ErrorIn("at 4\u00b5s: flsh"), "f:1:9: unknown fault 'flsh'; did you mean 'flush'?");
  EXPECT_EQ(ErrorIn("on client call accept 1: fail ENOMEN"),
            "f:1:31: unknown errno 'ENOMEN'; did you mean 'ENOMEM'?");
  EXPECT_EQ(ErrorIn("on client send 3 corrupt"), "f:1:18: expected ':' before 'corrupt'");
  EXPECT_EQ(ErrorIn("on client send 0: corrupt"),
            "f:1:16: occurrences count from 1, and a chance is above 0");
  EXPECT_EQ(ErrorIn("on client send 1: resize 1 2"), "f:1:28: unexpected '2' after the rule");
  for (const char* wrong :
       {"at 40: crash", "at 1 0us: crash", "on client send 7..3: corrupt",
        "on client send 101%: corrupt", "on client send 1: drop", "on client send 1: patch 0 fff",
        "on client send 1: resize 3G", "at 99999999999999999999s: crash",
        "on client send 1: hold 0us", "on"}) {
    EXPECT_THAT(ErrorIn(wrong), ::testing::StartsWith("f:1:")) << wrong;
  }
}

TEST(Scripts, HaveLimits) {
  std::string rules;
  for (size_t i = 0; i < kMaxRules; ++i) rules += "at 1s: crash\n";
  EXPECT_EQ(ParseScript(rules).rules.size(), kMaxRules);
  EXPECT_THAT(ErrorIn(rules + "at 1s: crash"), HasSubstr("10,000 rules"));
  EXPECT_FALSE(ParseScript(std::string(kMaxScriptBytes, '\n')).error);
  EXPECT_THAT(ErrorIn(std::string(kMaxScriptBytes + 1, '\n')), HasSubstr("1 MiB"));
}

TEST(Scripts, GiveBackEveryRuleThatTheSearchCanPrint) {
  Census census{.hosts = {"a", "b"}, .end = 1ms};
  for (const Trigger trigger :
       {Trigger::kSend, Trigger::kRecv, Trigger::kPacket, Trigger::kCm, Trigger::kCall})
    census.sites.push_back({{.trigger = trigger, .host = "a"}, 9});
  Random random(1, Stream::kSearch, 0);
  for (int i = 0; i < 1000; ++i) {
    for (const Rule& rule : RandomMix(census, FaultFilter({}, {}, {}), random))
      ASSERT_THAT(ParseScript(ToString(rule)).rules, ElementsAre(rule)) << ToString(rule);
  }
}

TEST(Sizes, TakeUnitsAndNeverOverflow) {
  EXPECT_EQ(ParseBytes("4k"), 4096);
  EXPECT_EQ(ParseBytes("1 MiB"), 1 << 20);
  EXPECT_EQ(ParseBytes("0x1b"), 27);
  EXPECT_EQ(ParseBytes("010"), 10);
  EXPECT_EQ(ParseBytes("010", true), 8);
  for (const char* wrong : {"", "k", "-1", "1.5k", "4kk", "99999999999999G"})
    EXPECT_FALSE(ParseBytes(wrong)) << wrong;
}

}  // namespace
}  // namespace simverbs::sim
