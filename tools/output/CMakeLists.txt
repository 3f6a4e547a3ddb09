# What both tools write, and how.
simverbs_library(output INTERNAL
  SOURCES files.cc junit.cc text.cc
  PUBLIC simverbs::api
  PRIVATE absl::str_format)
