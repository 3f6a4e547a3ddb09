// Notes the call of a program in which each rule first fired, if it fired in one.
#pragma once

#include <map>
#include <string>

#include "client.h"
#include "simverbs/faults/traits.h"

namespace simverbs::server {

class FaultSites final : public sim::RecordObserver {
 public:
  // The call that is being served; or with a null `client`, that there is none.
  void SetCall(const Client* client, uint64_t site) {
    client_ = client;
    site_ = site;
  }

  // Empty for a rule that fired at a time, or at a packet.
  wire::CallStack StackOf(const sim::Rule& rule) const {
    const auto found = stacks_.find(ToString(rule));
    return found != stacks_.end() ? found->second : wire::CallStack();
  }

  uint32_t interests() const override { return sim::kMaskOf<sim::record::FaultFired>; }
  void Observe(const sim::Record& record) override {
    const sim::Rule& rule = std::get<sim::record::FaultFired>(record.what).rule;
    if (client_ != nullptr && TraitsOf(rule.trigger).subject != sim::Subject::kPacket)
      stacks_.try_emplace(ToString(rule), client_->StackAt(site_));
  }

 private:
  const Client* client_ = nullptr;
  uint64_t site_ = 0;
  std::map<std::string, wire::CallStack> stacks_;  // By rule.
};

}  // namespace simverbs::server
