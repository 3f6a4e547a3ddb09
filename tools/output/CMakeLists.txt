# What both tools write, and how.
simverbs_library(output INTERNAL
  SOURCES files.cc junit.cc nic_choice.cc
  PUBLIC simverbs::api simverbs::sim simverbs::text
  PRIVATE absl::str_format)
