# The library that stands in for ExecuTorch's Vulkan backend. ExecuTorch promises no ABI, so this is
# built against the copy that the application uses, by add_subdirectory or by itself.
cmake_minimum_required(VERSION 4.4)
project(pumice_executorch LANGUAGES CXX)

if(NOT TARGET pumice::pumice)
  find_package(pumice REQUIRED)
endif()
if(NOT TARGET executorch::runtime)
  find_package(executorch REQUIRED)
endif()

add_library(pumice_executorch SHARED backend.cpp)
add_library(pumice::executorch ALIAS pumice_executorch)
target_compile_features(pumice_executorch PRIVATE cxx_std_23)
target_link_libraries(pumice_executorch PRIVATE pumice::pumice executorch::runtime)
# Nothing calls it by name, so the linker would drop it.
target_link_options(
  pumice_executorch INTERFACE
  "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:pumice_executorch>,--pop-state")
