#include "simverbs/mesh/node.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "rail.h"

namespace simverbs::mesh {

Node::Node(const Cluster& cluster, uint32_t index, const Settings& settings,
           std::span<Backend* const> backends, LineSink sink)
    : cluster_(cluster),
      index_(index),
      settings_(settings),
      sink_(std::move(sink)),
      alive_since_(cluster.shape().nodes, kNever) {
  for (uint32_t rail = 0; rail < backends.size(); ++rail)
    rails_.push_back(std::make_unique<Rail>(*this, rail, *backends[rail]));
}

Node::~Node() = default;

Task& Node::task(uint32_t rail) { return *rails_[rail]; }

void Node::Tell(uint32_t rail, decltype(Line::what) what) {
  ++lines_told_;
  sink_({cluster_.shape(),
         round_,
         {index_, rail},
         cluster_.name(index_),
         std::move(what),
         settings_.run,
         settings_.clock()});
}

// No rail is loaded while another is still being probed.
void Node::OnRailProbed(Time now) {
  if (++probed_rails_ < rails_.size()) return;
  for (const std::unique_ptr<Rail>& rail : rails_) rail->BeginLoad(now);
  if (on_change) on_change();
}

void Node::NoteAlive(uint32_t node, Time now) {
  alive_since_[node] = std::min(alive_since_[node], now);
}

void Node::OnRailSettled(Time now) {
  if (++settled_rails_ < rails_.size()) return;
  for (const std::unique_ptr<Rail>& rail : rails_) rail->EndRound(now);
  Tell(0, Ended{lines_told_ + 1});
  lines_told_ = settled_rails_ = 0;
  if (settings_.every) {
    ++round_;
    round_start_ =
        round_ > settings_.rounds ? kNever : std::max(now, After(*round_start_, *settings_.every));
  } else {
    done_ = true;
  }
  if (on_change) on_change();
}

}  // namespace simverbs::mesh
