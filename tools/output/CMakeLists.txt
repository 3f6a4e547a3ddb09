# What both tools write, and how.
simverbs_library(output INTERNAL
  SOURCES files.cc junit.cc
  PUBLIC simverbs::api simverbs::text
  PRIVATE absl::str_format)
