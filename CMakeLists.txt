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

include(cmake/CompileQuickly.cmake)

add_subdirectory(src)
include(cmake/Install.cmake)
add_subdirectory(cli)
if(PUMICE_PYTHON)
  add_subdirectory(bindings)
endif()
if(PUMICE_TESTS)
  add_subdirectory(tests/cpp)
endif()
