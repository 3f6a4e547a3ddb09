// Plots what a fabric of switches carried against time: each flow's rate, the busiest queues, and
// the pauses. Its memory is bounded: when a run outgrows its columns, each pair of them becomes
// one. Runs on the core's thread.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "simverbs/core/hooks.h"

namespace simverbs::sim {

class LoadCharts final : public RecordObserver {
 public:
  static constexpr size_t kColumns = 256;
  static constexpr size_t kMaxSeries = 4096;  // Of each kind. Later ones are left out.

  uint32_t interests() const override {
    return kMaskOf<record::PacketArrived, record::QueueChanged, record::PauseChanged>;
  }
  void Observe(const Record& record) override;

  // Headings and figures for a page that has our style sheet; empty if no data moved. `hosts` has
  // the name of each device, and the run has lasted until `now`.
  std::string Html(const std::vector<std::string>& hosts, Time now) const;

 private:
  // A flow's columns hold the bytes that arrived, a queue's the most that it held, and a pause's
  // the nanoseconds that it lasted.
  struct Series {
    std::string name{};
    std::array<uint64_t, kColumns> columns{};
    uint64_t level = 0;  // What a queue holds, or 1 during a pause,
    Time since{};        // and since when.
  };

  // The sender, its queue pair and the receiver.
  using Flow = std::tuple<DeviceIndex, uint32_t, DeviceIndex>;

  size_t ColumnOf(Time time) const { return static_cast<size_t>((time - *start_) / width_); }
  void MakeRoomFor(Time time);
  void CarryQueueOn(Series& queue, Time until) const;
  void CarryPauseOn(Series& pause, Time until) const;
  std::string Plot(const char* label, const std::vector<const Series*>& series,
                   std::string (*text)(double), double scale) const;
  std::string PauseStrips(const std::vector<const Series*>& pauses) const;
  double XOf(double column) const;

  std::optional<Time> start_;
  Time end_{};
  Duration width_{256};
  std::map<Flow, Series> flows_;
  std::map<uint32_t, Series> queues_;  // By port.
  std::map<uint32_t, Series> pauses_;
};

}  // namespace simverbs::sim
