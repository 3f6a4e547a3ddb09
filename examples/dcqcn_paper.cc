// Four experiments from Zhu et al., "Congestion Control for Large-Scale RDMA Deployments" (SIGCOMM
// 2015), with the paper's settings. It prints the model's figures beside those that they measured.
//
//   dcqcn_paper [unfairness|victim|incast|convergence]
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "testbed.h"

namespace {

using namespace simverbs;
using namespace std::chrono_literals;

constexpr uint64_t kRate = 40'000'000'000;
// ECMP decides much, so the paper repeats its runs. Each of ours has other flow labels.
constexpr uint32_t kTrials = 9;

enum class Control { kPfcAlone, kDcqcn };

// The defaults of DcqcnConfig are the paper's.
sim::SwitchConfig OneSwitch(Control control) {
  constexpr uint64_t kHeadroom = 22'400;
  return {.uplink_bits_per_second = kRate,
          .buffer_bytes = 12'000'000 - kHeadroom * 32 * 8,
          .beta = 8,
          .headroom_bytes = kHeadroom,
          .ecn = control == Control::kDcqcn,
          .kmin_bytes = 5'000,
          .kmax_bytes = 200'000,
          .pmax_per_million = 10'000};
}

// Figure 2: two pods, each of two top-of-rack switches and two leaves, under two spines.
sim::SwitchConfig ThreeTiers(Control control) {
  sim::SwitchConfig config = OneSwitch(control);
  config.switches = {"T1", "T2", "T3", "T4", "L1", "L2", "L3", "L4", "S1", "S2"};
  config.links = {{"T1", "L1"}, {"T1", "L2"}, {"T2", "L1"}, {"T2", "L2"},
                  {"T3", "L3"}, {"T3", "L4"}, {"T4", "L3"}, {"T4", "L4"}};
  for (const char* leaf : {"L1", "L2", "L3", "L4"})
    config.links.insert(config.links.end(), {{leaf, "S1"}, {leaf, "S2"}});
  return config;
}

Node& AddHost(Testbed& bed, const std::string& on = "") {
  return bed.AddHost({.mtu_bytes = 1024, .bits_per_second = kRate, .switch_name = on});
}

void StartFlow(Testbed& bed, Node& sender, Node& receiver, uint32_t trial = 0) {
  const auto label = static_cast<uint32_t>(1 + size_t{100} * trial + bed.flows.size());
  bed.Start(sender, receiver, {.ack_timeout = 18, .flow_label = label});
}

// It takes that long for the buffers of all tiers to fill, or for alpha to come down.
std::vector<double> SettledRates(Testbed& bed) {
  bed.Run(60ms);
  return bed.Rates(40ms);
}

std::string Spread(std::vector<double> rates) {
  std::ranges::sort(rates);
  char text[80];
  std::snprintf(text, sizeof text, "%.1f (%.1f to %.1f)", rates[rates.size() / 2], rates.front(),
                rates.back());
  return text;
}

void Row(const std::string& what, const std::string& ours, const char* theirs) {
  std::printf("  %-42s %-22s %s\n", what.c_str(), ours.c_str(), theirs);
}

void Heading(const char* text) {
  std::printf("%s\n", text);
  Row("", "the model", "the paper");
}

// Figures 3 and 8.
void Unfairness() {
  Heading("Four senders, of which H4 is on the receiver's switch; Gb/s, median (range)");
  for (const Control control : {Control::kPfcAlone, Control::kDcqcn}) {
    std::vector<double> near;
    std::vector<double> far;
    for (uint32_t trial = 0; trial < kTrials; ++trial) {
      Testbed bed(ThreeTiers(control), trial);
      Node& receiver = AddHost(bed, "T4");
      for (const char* rack : {"T1", "T2", "T3", "T4"})
        StartFlow(bed, AddHost(bed, rack), receiver, trial);
      const std::vector<double> rates = SettledRates(bed);
      far.insert(far.end(), {rates[1], rates[2], rates[3]});
      near.push_back(rates[4]);
    }
    const bool has_dcqcn = control == Control::kDcqcn;
    const std::string with = has_dcqcn ? "DCQCN, " : "PFC alone, ";
    Row(with + "H4", Spread(near), has_dcqcn ? "equal shares" : "up to 20");
    Row(with + "H1 to H3", Spread(far), has_dcqcn ? "equal shares" : "less than H4");
  }
}

// Figures 4 and 9. Four hosts in the victim's rack, and then two in another, send to one far away.
void Victim() {
  Heading("A victim flow that shares only paused links; Gb/s, median (range)");
  for (const Control control : {Control::kPfcAlone, Control::kDcqcn}) {
    for (const int more : {0, 2}) {
      std::vector<double> victim;
      for (uint32_t trial = 0; trial < kTrials; ++trial) {
        Testbed bed(ThreeTiers(control), trial);
        Node& sender = AddHost(bed, "T1");
        StartFlow(bed, sender, AddHost(bed, "T2"), trial);
        Node& receiver = AddHost(bed, "T4");
        for (int i = 0; i < 4 + more; ++i)
          StartFlow(bed, AddHost(bed, i < 4 ? "T1" : "T3"), receiver, trial);
        victim.push_back(SettledRates(bed)[0]);
      }
      if (control == Control::kPfcAlone) {
        Row(more == 0 ? "PFC alone" : "PFC alone, two more senders", Spread(victim),
            more == 0 ? "10, in place of 20" : "4.5");
      } else {
        Row(more == 0 ? "DCQCN" : "DCQCN, two more senders", Spread(victim), "not affected");
      }
    }
  }
}

// Section 6.1.
void Incast() {
  Heading("Incast on one switch with DCQCN; Gb/s in all, and the queue's median and most in KB");
  for (const int senders : {1, 2, 4, 8, 12, 16, 19}) {
    Testbed bed(OneSwitch(Control::kDcqcn));
    Node& receiver = AddHost(bed);
    for (int i = 0; i < senders; ++i) StartFlow(bed, AddHost(bed), receiver);
    bed.Run(100ms);
    const sim::SwitchPortStatus before = bed.Port("leaf0/host0");
    std::vector<uint64_t> queue;
    bed.Run(50ms, [&] { queue.push_back(bed.Port("leaf0/host0").queued_bytes); });
    const sim::SwitchPortStatus after = bed.Port("leaf0/host0");
    std::ranges::sort(queue);
    const double bits = Testbed::BitsOnTheWire(after.packets_sent - before.packets_sent,
                                               after.bytes_sent - before.bytes_sent);
    char text[80];
    std::snprintf(text, sizeof text, "%.1f; %.0f, %.0f", bits / 50e6,
                  static_cast<double>(queue[queue.size() / 2]) / 1000,
                  static_cast<double>(queue.back()) / 1000);
    Row(std::to_string(senders) + " to 1", text, "over 39; at most 100");
  }
}

// Each flow starts at line rate. With `rivals`, the first has been slowed by the time that the
// second starts: so many others have shared its port, and stop then.
std::string RatesOfTwoFlows(const sim::SwitchConfig& config, int rivals) {
  Testbed bed(config);
  Node& receiver = AddHost(bed);
  for (int i = 0; i <= rivals; ++i) StartFlow(bed, AddHost(bed), receiver);
  bed.Run(10ms);
  bed.flows.resize(1);
  StartFlow(bed, AddHost(bed), receiver);
  bed.Run(140ms);
  const std::vector<double> rates = bed.Rates(50ms);
  char text[80];
  std::snprintf(text, sizeof text, "%.1f and %.1f", rates[1], rates.back());
  return text;
}

// Section 5.2, and figure 13.
void Convergence() {
  Heading("Two flows, the second 10 ms late; Gb/s of each from 150 to 200 ms");
  const sim::SwitchConfig tuned = OneSwitch(Control::kDcqcn);
  sim::SwitchConfig strawman = tuned;
  strawman.kmin_bytes = strawman.kmax_bytes = 40'000;
  strawman.dcqcn = {.inverse_gain = 16, .rate_timer = 1500us, .byte_counter = 150'000};
  Row("150 KB and 1.5 ms, from equal rates", RatesOfTwoFlows(strawman, 0), "do not converge");
  Row("150 KB and 1.5 ms, from unequal rates", RatesOfTwoFlows(strawman, 3), "do not converge");
  Row("10 MB and 55 us, from equal rates", RatesOfTwoFlows(tuned, 0), "converge");
  Row("10 MB and 55 us, from unequal rates", RatesOfTwoFlows(tuned, 3), "converge");
}

}  // namespace

int main(int argc, char** argv) {
  const std::pair<std::string, void (*)()> experiments[] = {{"unfairness", Unfairness},
                                                            {"victim", Victim},
                                                            {"incast", Incast},
                                                            {"convergence", Convergence}};
  bool has_run = false;
  for (const auto& [name, run] : experiments) {
    if (argc > 2 || (argc == 2 && name != argv[1])) continue;
    run();
    has_run = true;
  }
  if (has_run) return 0;
  std::fprintf(stderr, "usage: %s [unfairness|victim|incast|convergence]\n", argv[0]);
  return 2;
}
