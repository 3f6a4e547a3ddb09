#include "prometheus.h"

#include <chrono>
#include <string>
#include <string_view>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "simverbs/text/display.h"

namespace simverbs::tools::rping {

Metrics::Metrics(bool ok) {
  Add("ok", "Whether the last run passed.", {}, ok ? 1 : 0);
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  Add("last_run_timestamp_seconds", "When the last run ended.", {}, now.count());
}

void Metrics::Add(const std::string& name, std::string_view help, const Labels& labels,
                  double value) {
  std::string& family = families_[name];
  if (family.empty())
    family =
        absl::StrFormat("# HELP simverbs_%s %s\n# TYPE simverbs_%s %s\n", name, std::string(help),
                        name, name.ends_with("_total") ? "counter" : "gauge");
  std::string list;
  for (const auto& [label, text] : labels) {
    absl::StrAppendFormat(&list, "%s%s=\"%s\"", list.empty() ? "" : ",", std::string(label),
                          absl::StrReplaceAll(Printable(text), {{"\\", "\\\\"}, {"\"", "\\\""}}));
  }
  absl::StrAppendFormat(&family, "simverbs_%s%s %.13g\n", name,
                        list.empty() ? "" : "{" + list + "}", value);
}

void Metrics::AddCounters(const protocol::PortChange& change, Labels labels) {
  labels.insert(labels.end(),
                {{"device", change.device}, {"port", std::to_string(change.port)}, {"name", ""}});
  for (const PortCounter& counter : change.moved) {
    labels.back().second = counter.name;
    Add("port_trouble_increase", "How far a counter of the whole port rose during the last run.",
        labels, static_cast<double>(counter.value));
  }
}

std::string Metrics::Text() const {
  std::string text;
  for (const auto& [name, family] : families_) text += family;
  return text;
}

std::string ToPrometheus(const Result& result) {
  Metrics metrics(result.ExitStatus() == kPassed);
  for (size_t i = 0; i < result.ends.size(); ++i) {
    const auto& [end, total, latency] = result.ends[i];
    if (!end.shown) continue;
    const Metrics::Labels labels = {{"end", std::to_string(i + 1)},
                                    {"role", std::string(Name(total.role))},
                                    {"mode", std::string(Name(total.mode))},
                                    {"address", ToString(end.config.address)}};
    metrics.Add("end_ok", "Whether this end passed.", labels, total.ok() ? 1 : 0);
    metrics.Add("end_rounds", "The pings or rounds that it finished.", labels,
                static_cast<double>(total.pings));
    metrics.Add("end_bytes_per_second", "The rate of their payload.", labels,
                PerSecond(total.bytes, total.ended - total.started));
    if (latency.count() == 0) continue;
    metrics.Add("end_mean_latency_seconds", "The mean time of a round.", labels,
                Microseconds(latency.mean()) / 1e6);
    metrics.Add("end_max_latency_seconds", "The time of the slowest round.", labels,
                Microseconds(latency.max()) / 1e6);
  }
  for (const auto& [host, change] : result.ports) metrics.AddCounters(change, {{"host", host}});
  return metrics.Text();
}

}  // namespace simverbs::tools::rping
