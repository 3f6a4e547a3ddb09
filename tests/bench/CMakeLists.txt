find_package(benchmark REQUIRED)

simverbs_executable(simulator_bench SOURCES heap.cc simulator_bench.cc
                    LIBRARIES simverbs::protocol simverbs::sim benchmark::benchmark_main)
simverbs_executable(overhead_bench SOURCES heap.cc overhead_bench.cc
                    LIBRARIES simverbs::ibverbs PkgConfig::SIMVERBS_RDMA benchmark::benchmark_main)
simverbs_see_inside(overhead_bench backend_ibverbs)
