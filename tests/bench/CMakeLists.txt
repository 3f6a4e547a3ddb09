find_package(benchmark REQUIRED)

simverbs_executable(simulator_bench SOURCES heap.cc simulator_bench.cc
                    LIBRARIES simverbs::protocol simverbs::sim benchmark::benchmark_main)
simverbs_executable(overhead_bench SOURCES heap.cc overhead_bench.cc
                    LIBRARIES simverbs::ibverbs PkgConfig::SIMVERBS_RDMA benchmark::benchmark_main)
simverbs_see_inside(overhead_bench backend_ibverbs)
simverbs_executable(registration_bench SOURCES registration_bench.cc
                    LIBRARIES PkgConfig::SIMVERBS_RDMA benchmark::benchmark_main)

# Its test compiles it with mpicc. This target is for the linter.
pkg_check_modules(SIMVERBS_MPI REQUIRED IMPORTED_TARGET ompi-c)
simverbs_executable(mpi_ring SOURCES ../preload/mpi_ring.c LIBRARIES PkgConfig::SIMVERBS_MPI)
