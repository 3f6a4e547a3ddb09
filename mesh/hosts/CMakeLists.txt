find_package(yaml-cpp REQUIRED)
# Its target has had a namespace since 0.8.
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
find_path(SIMVERBS_CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(SIMVERBS_CSV_LIBRARY csv REQUIRED)

simverbs_library(mesh_hosts INTERNAL
  SOURCES
    cells.cc columns.cc csv_table.cc header.cc headings.cc hostlist.cc hosts_file.cc
    interface_names.cc node_lines.cc nodes.cc subnets.cc switch_columns.cc table.cc topology.cc
    topology_conf.cc topology_yaml.cc word_table.cc
  PUBLIC simverbs::api
  PRIVATE simverbs::text absl::strings absl::str_format yaml-cpp::yaml-cpp ${SIMVERBS_CSV_LIBRARY})
target_include_directories(simverbs_mesh_hosts SYSTEM PRIVATE ${SIMVERBS_CSV_INCLUDE_DIR})
