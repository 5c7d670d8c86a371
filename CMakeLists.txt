cmake_minimum_required(VERSION 4.4)
project(pumice VERSION 0.1.0 LANGUAGES CXX)

option(PUMICE_PYTHON "Build the Python package's modules" ON)
option(PUMICE_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(SKBUILD)
  include(cmake/FetchLibraries.cmake)
endif()

# Parsing these takes most of a file's time to compile, so targets precompile them.
set(common_headers
    <algorithm> <filesystem> <functional> <map> <memory> <mutex> <optional> <ranges> <span>
    <unordered_map> <variant> <vector> <boost/container/small_vector.hpp> <fmt/ranges.h>)

add_subdirectory(src)
include(cmake/Install.cmake)
add_subdirectory(cli)
if(PUMICE_PYTHON)
  add_subdirectory(bindings)
endif()
if(PUMICE_TESTS)
  add_subdirectory(tests/cpp)
endif()
