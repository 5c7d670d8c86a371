cmake_minimum_required(VERSION 3.28)
project(pumice VERSION 0.1.0 LANGUAGES CXX)

option(PUMICE_PYTHON "Build the Python package's modules" ON)
option(PUMICE_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

add_subdirectory(src)
if(PUMICE_PYTHON)
  add_subdirectory(bindings)
endif()
if(PUMICE_TESTS)
  add_subdirectory(tests/cpp)
endif()
