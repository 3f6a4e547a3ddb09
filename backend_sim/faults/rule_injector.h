// Applies rules to a core, at its three hooks and at set times. It must not outlive the core, and
// runs on the core's thread.
#pragma once

#include <array>
#include <list>
#include <vector>

#include "backend_sim/core/core.h"
#include "backend_sim/faults/vocabulary.h"

namespace simverbs::sim {

class RuleInjector final : public Injector {
 public:
  // Attaches itself to `core`, and counts events from then on.
  explicit RuleInjector(Core& core);
  RuleInjector(const RuleInjector&) = delete;
  RuleInjector& operator=(const RuleInjector&) = delete;

  // The rule must be valid. Its hosts need not exist yet.
  void Add(Rule rule);

  std::vector<Rule> Fired() const;
  // The rules that name a fixed occurrence or time, and have not fired.
  std::vector<Rule> Unfired() const;
  // How many of these events there have been; `call` matters for Trigger::kCall only.
  uint64_t CountOf(const Host& host, Trigger trigger, Call call) const;

  int OnCall(Host& host, Call call) override;
  std::unique_ptr<Tamper> OnRequest(Host& host, Qp* qp, Trigger kind, uint32_t length) override;
  Verdict OnPacket(const Packet& packet) override;

 private:
  struct Armed {
    Rule rule;
    std::string host;  // In lower case.
    Random random;
    bool fired = false;
  };

  // Something to do at a later time, or outside the core's present work.
  struct Pending {
    RuleInjector* injector = nullptr;
    Armed* armed = nullptr;  // Null to end an outage of `host`'s link.
    Host* host = nullptr;    // Null for a rule whose time has come.
    uint32_t qp_num = 0;
    Timer timer{};
    std::list<Pending>::iterator self{};
  };

  static constexpr size_t kEventKinds = kTriggerWords.size() + kCallWords.size();

  struct HostState {
    std::array<uint64_t, kEventKinds> counts{};
    std::vector<Armed*> rules;
    size_t rules_seen = 0;
  };

  static void OnDue(Core& core, Pending& pending);
  void Defer(Duration delay, Pending pending);
  HostState& StateOf(const Host& host);
  // Counts the event, and fires the rules that it matches; `act` gets those that act on the event
  // itself, and says whether they did anything.
  template <typename Act>
  void Match(Host& host, Trigger trigger, Call call, uint32_t qp_num, Act act);
  void NoteFired(Armed& armed, const Host& host);
  void Aim(Armed& armed, Host* trigger_host, uint32_t qp_num);
  void Strike(const Rule& rule, Host& host, uint32_t qp_num);

  Core& core_;
  std::list<Armed> rules_;
  std::vector<HostState> hosts_;
  std::list<Pending> pending_;
};

}  // namespace simverbs::sim
