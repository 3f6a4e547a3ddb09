#include "heat_map.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/html.h"

namespace simverbs::mesh {
namespace {

constexpr uint32_t kMostSquares = 128;  // Along one side.
constexpr double kMargin = 130;         // For the names.
constexpr double kMostSide = 770;
constexpr double kLargestSquare = 32;
constexpr double kNameHeight = 11;
constexpr size_t kMostNameBytes = 19;
constexpr size_t kMostTips = 600;  // In one map.

struct Shade {
  const char* style;
  const char* meaning;
};

// A square takes the last of these that any of its pairs has.
constexpr Shade kShades[] = {{"h0", "typical"},      {"h1", "20% worse"}, {"h2", "50% worse"},
                             {"h3", "not reported"}, {"h4", "outlier"},   {"h5", "missed a limit"},
                             {"h6", "failed"}};
constexpr int kNoPair = -1;
constexpr int kFirstTroubled = 3;

int ShadeOf(const Table& table, Nic from, Nic to) {
  const Cell& cell = table.at(from, to);
  if (cell.state != PairState::kOk) return kFirstTroubled - 1 + static_cast<int>(cell.state);
  const double typical_us = table.latency(from, to).typical;
  double worse = typical_us != 0 ? cell.latency_us / typical_us : 0;
  if (cell.gbps != 0) worse = table.bandwidth(from, to).typical / cell.gbps;
  if (worse >= 1.5) return 2;
  return worse >= 1.2 ? 1 : 0;
}

struct Square {
  int shade = kNoPair;
  Nic from{};  // Its worst pair.
  Nic to{};
};

class HeatMap {
 public:
  // Without a `rail`, it has the pairs across rails.
  HeatMap(const Table& table, std::optional<uint32_t> rail)
      : table_(&table),
        rail_(rail),
        nodes_(table.shape().nodes),
        block_((nodes_ + kMostSquares - 1) / kMostSquares),
        side_((nodes_ + block_ - 1) / block_),
        size_(std::min(kLargestSquare, kMostSide / side_)),
        squares_(size_t{side_} * side_),
        order_(nodes_),
        places_(nodes_) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](uint32_t node) { return SwitchOf(node); });
    for (uint32_t place = 0; place < nodes_; ++place) places_[order_[place]] = place;
  }

  void Add(Nic from, Nic to, int shade) {
    Square& square =
        squares_[size_t{places_[from.node] / block_} * side_ + places_[to.node] / block_];
    if (shade > square.shade) square = {shade, from, to};
    if (shade >= kFirstTroubled) ++troubled_;
    ++pairs_;
  }

  bool has_trouble() const { return troubled_ != 0; }

  std::string Section(const std::vector<Suspect>& suspects) const {
    std::string heading = rail_ ? absl::StrFormat("Rail %u", *rail_) : "Across the rails";
    heading += has_trouble()
                   ? absl::StrFormat(": %u of %u pairs are not plainly ok", troubled_, pairs_)
                   : absl::StrFormat(": all %u pairs are ok", pairs_);
    std::string html = "<h2>" + heading + "</h2>\n";
    if (block_ > 1)
      html += Paragraph(
          "dim", absl::StrFormat("A square shows the worst pair among %u clients and %u servers.",
                                 block_, block_));
    const double extent = kMargin + size_ * side_ + 2;
    absl::StrAppendFormat(&html, R"(<div class="map" style="max-width:%.0fpx">)", extent);
    return html + OpenSvg(extent, extent, "a heat map of the pairs") + Squares() + Switches() +
           Tooltips() + Names(suspects) + "</svg></div>\n";
  }

 private:
  std::optional<uint32_t> SwitchOf(uint32_t node) const {
    return table_->SwitchOf({node, rail_.value_or(0)});
  }

  // A frame round the pairs inside each switch, with its name where there is room.
  std::string Switches() const {
    std::string svg;
    for (uint32_t start = 0, end = 0; start < nodes_ && table_->switches().size() > 1;
         start = end) {
      const std::optional<uint32_t> own = SwitchOf(order_[start]);
      while (end < nodes_ && SwitchOf(order_[end]) == own) ++end;
      if (!own) continue;
      const std::string& name = table_->switches()[*own];
      const double corner = kMargin + size_ * start / block_;
      const double side = size_ * (end - start) / block_;
      absl::StrAppendFormat(
          &svg,
          R"(<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" class="leaf"><title>%s</title></rect>)",
          corner, corner, side, side, EscapeMarkup(name));
      if (side >= 7 * static_cast<double>(name.size()))
        svg += SvgText(corner + 2, corner + kNameHeight, "start", "", name);
    }
    return svg;
  }

  std::string OpenGrid() const {
    return absl::StrFormat(R"svg(<g transform="translate(%g %g) scale(%g)")svg", kMargin, kMargin,
                           size_);
  }

  // One path for each shade, in which neighbours that are alike make one stroke.
  std::string Squares() const {
    std::array<std::string, std::size(kShades)> paths;
    for (uint32_t row = 0; row < side_; ++row) {
      const Square* squares = &squares_[size_t{row} * side_];
      for (uint32_t start = 0, end = 0; start < side_; start = end) {
        while (end < side_ && squares[end].shade == squares[start].shade) ++end;
        if (squares[start].shade != kNoPair)
          absl::StrAppendFormat(&paths[squares[start].shade], "M%u %u.5H%u", start, row, end);
      }
    }
    std::string svg = OpenGrid() + R"( shape-rendering="crispEdges" fill="none">)";
    for (size_t i = 0; i < paths.size(); ++i) {
      if (!paths[i].empty())
        absl::StrAppendFormat(&svg, R"(<path class="%s" d="%s"/>)", kShades[i].style, paths[i]);
    }
    // Lines between the squares lead the eye from one to its names.
    std::string lines;
    for (uint32_t i = 0; i <= side_ && size_ >= kNameHeight; ++i)
      absl::StrAppendFormat(&lines, "M0 %uH%uM%u 0V%u", i, side_, i, side_);
    return svg + R"(<path class="grid" d=")" + lines + "\"/></g>\n";
  }

  std::string Describe(const Square& square) const {
    const Cell& cell = table_->at(square.from, square.to);
    std::string text = table_->node(square.from.node).name + " to " +
                       table_->node(square.to.node).name + ": " + std::string(Name(cell.state));
    if (cell.latency_us != 0) absl::StrAppendFormat(&text, ", %.1f us", cell.latency_us);
    if (cell.gbps != 0) text += ", " + RateText(1e9 * cell.gbps);
    if (cell.complaint != 0) text += ": " + table_->complaint(cell).message;
    return text;
  }

  // What the pointer shows: for the troubled squares, and in a small cluster for all.
  std::string Tooltips() const {
    std::string svg = OpenGrid() + R"( fill-opacity="0">)";
    size_t tips = 0;
    for (size_t i = 0; i < squares_.size() && tips < kMostTips; ++i) {
      if (squares_[i].shade < (squares_.size() <= kMostTips ? 0 : kFirstTroubled)) continue;
      absl::StrAppendFormat(&svg,
                            R"(<rect x="%u" y="%u" width="1" height="1"><title>%s</title></rect>)",
                            i % side_, i / side_, EscapeMarkup(Describe(squares_[i])));
      ++tips;
    }
    return svg + "</g>\n";
  }

  std::string Label(uint32_t node, const char* style) const {
    std::string name = table_->node(node).name;
    if (name.size() > kMostNameBytes) {
      size_t cut = kMostNameBytes - 1;
      while ((name[cut] & 0xc0) == 0x80) --cut;
      name = name.substr(0, cut) + "\u2026";
    }
    const double at = kMargin + MiddleOf(node) + 3.5;
    return SvgText(kMargin - 5, at, "end", style, name) + R"svg(<g transform="rotate(-90)">)svg" +
           SvgText(5 - kMargin, at, "start", style, name) + "</g>\n";
  }

  double MiddleOf(uint32_t node) const {
    const uint32_t square = places_[node] / block_;
    return (square + 0.5) * size_;
  }

  // The suspects are named first, and then as many others as there is room for.
  std::string Names(const std::vector<Suspect>& suspects) const {
    std::string svg;
    std::vector<double> taken;
    const auto add = [&](uint32_t node, const char* style) {
      const auto is_near = [&](double other) {
        return std::abs(other - MiddleOf(node)) < kNameHeight;
      };
      if (std::ranges::any_of(taken, is_near)) return;
      taken.push_back(MiddleOf(node));
      svg += Label(node, style);
    };
    for (const Suspect& suspect : suspects) {
      if (rail_ && suspect.rail.value_or(*rail_) != *rail_) continue;
      for (const std::optional<uint32_t> node : {suspect.node, suspect.peer}) {
        if (node) add(*node, "bad");
      }
      for (const uint32_t member : suspect.members) add(member, "bad");
    }
    for (uint32_t place = 0; place < nodes_; place += block_ * (size_ >= kNameHeight ? 1 : 4))
      add(order_[place], "dim");
    return svg;
  }

  const Table* table_;
  std::optional<uint32_t> rail_;
  uint32_t nodes_;
  uint32_t block_;  // Nodes for each square.
  uint32_t side_;   // In squares.
  double size_;     // Of a square.
  std::vector<Square> squares_;
  std::vector<uint32_t> order_;   // The nodes, by switch.
  std::vector<uint32_t> places_;  // Of each node in that.
  uint64_t pairs_ = 0;
  uint64_t troubled_ = 0;
};

}  // namespace

std::string HeatMapStyle() {
  return R"(<style>
.h0{--heat:#d5eedd}.h1{--heat:#a5d6b7}.h2{--heat:#6fb8a0}.h3{--heat:#8c959f}
.h4{--heat:#f2c12e}.h5{--heat:#f0802a}.h6{--heat:#c4162a}
@media(prefers-color-scheme:dark){.h0{--heat:#16301f}.h1{--heat:#20503a}.h2{--heat:#2c7560}.h6{--heat:#ff4d57}}
.map path{stroke:var(--heat)}.map .grid{stroke:var(--bg);stroke-width:.08}
.map text,.map svg .dim{font-size:10.5px}.map .bad{font-weight:700}
.key span{white-space:nowrap;margin-right:14px}
.key i{display:inline-block;width:12px;height:12px;margin-right:5px;vertical-align:-1px;background:var(--heat)}
.leaf{fill:none;stroke:var(--ink)}.suspect{margin:8px 0}
</style>
)";
}

std::string HeatMaps(const Table& table, const std::vector<Suspect>& suspects) {
  const Shape& shape = table.shape();
  std::vector<HeatMap> maps;
  maps.reserve(shape.rails + 1);
  for (uint32_t rail = 0; rail < shape.rails; ++rail) maps.emplace_back(table, rail);
  if (shape.rails_per_peer() > 1) maps.emplace_back(table, std::nullopt);
  table.ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
    maps[from.rail == to.rail ? from.rail : shape.rails].Add(from, to, ShadeOf(table, from, to));
  });
  std::ranges::stable_sort(maps, std::greater(), &HeatMap::has_trouble);

  std::string html =
      "<h2>The pairs</h2>\n" +
      Paragraph("", std::string("A row is a client and a column a server, so a bad node is a "
                                "cross. The greens are by ") +
                        (table.bandwidth().typical != 0 ? "bandwidth." : "latency.")) +
      R"(<p class="key">)";
  for (const Shade& shade : kShades)
    absl::StrAppendFormat(&html, R"(<span><i class="%s"></i>%s</span> )", shade.style,
                          shade.meaning);
  html += "</p>\n";
  for (const HeatMap& map : maps) html += map.Section(suspects);
  return html;
}

}  // namespace simverbs::mesh
