// Tells a hosts file's form, and hands it to the parser of that form.
#include "simverbs/mesh/hosts_file.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "header.h"
#include "node_lines.h"
#include "nodes.h"
#include "simverbs/errors.h"
#include "simverbs/text/words.h"
#include "subnets.h"
#include "table.h"
#include "topology.h"

namespace simverbs::mesh {
namespace {

absl::Status ReadLines(const hosts::Source& source, hosts::Nodes& nodes) {
  std::vector<hosts::Row> rows;
  SIMVERBS_ASSIGN_OR_RETURN(rows, RowsOfWords(source, 0));
  return ReadNodeLines(source, rows, nodes);
}

// A spreadsheet writes these for a formula that failed. They would make a comment of their row.
absl::Status CheckNoRowStartsWithAnError(const hosts::Source& source) {
  constexpr std::string_view kErrors[] = {"#N/A",    "#REF!",   "#VALUE!", "#NAME?", "#NULL!",
                                          "#SPILL!", "#ERROR!", "#NV",     "#N/D",   "#NUM!",
                                          "#DIV/0!", "#BEZUG!", "#WERT!"};
  for (size_t i = 0; i < source.lines.size(); ++i) {
    const std::string_view line = source.lines[i];
    const std::string_view cell = line.substr(0, line.find_first_of(",;\t "));
    if (std::ranges::count(kErrors, cell) == 0) continue;
    // "#N/A means no address" is a comment.
    if (line.substr(cell.size()).starts_with(' ') &&
        !hosts::HasAddress(std::string(line.substr(1))))
      continue;
    return Mistake(source.path, i + 1,
                   "the first cell is " + Quote(cell) +
                       "; fill it in, or put '# ' before a line that is no node of the mesh");
  }
  return absl::OkStatus();
}

absl::Status ReadNodes(const hosts::Source& source, const std::string& rails, hosts::Nodes& nodes,
                       hosts::Words& included) {
  const bool is_topology = IsTopologyConf(source) || IsTopologyYaml(source);
  if (!is_topology) SIMVERBS_RETURN_IF_ERROR(CheckNoRowStartsWithAnError(source));
  const std::optional<size_t> header = is_topology ? std::nullopt : FindHeader(source);
  if (header) return ReadTable(source, *header, rails, nodes);
  // This comes first so that a refusal, too, has the included files.
  absl::Status status =
      is_topology ? ReadTopologyNodes(source, nodes, included) : ReadLines(source, nodes);
  if (!rails.empty())
    return Mistake(source.path, 0,
                   "--rails picks columns by their headings, but the file has no header such as "
                   "Hostname,ib0,ib1");
  return status;
}

}  // namespace

absl::StatusOr<HostsFile> ReadHosts(const std::string& path, const std::string& rails,
                                    std::vector<std::string>& included) {
  hosts::Source source;
  SIMVERBS_ASSIGN_OR_RETURN(source, hosts::ReadSource(path, "hosts file"));
  hosts::Nodes nodes(path);
  SIMVERBS_RETURN_IF_ERROR(ReadNodes(source, rails, nodes, included));
  absl::StatusOr<HostsFile> file = nodes.Finish();
  if (file.ok()) hosts::WarnOfOddSubnets(*file);
  return file;
}

}  // namespace simverbs::mesh
