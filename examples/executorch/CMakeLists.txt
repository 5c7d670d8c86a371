# An ExecuTorch application whose Vulkan delegates run on Pumice.
cmake_minimum_required(VERSION 4.4)
project(pumice_executorch_example LANGUAGES CXX)

find_package(executorch REQUIRED)
add_subdirectory(../../bindings/executorch backend)

add_executable(forward forward.cpp)
target_link_libraries(
  forward PRIVATE executorch::runtime executorch::kernels_optimized pumice::executorch)
