simverbs_library(testing
  SOURCES endpoint.cc printers.cc
  PUBLIC simverbs::api GTest::gmock GTest::gtest)
