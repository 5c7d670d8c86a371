# Programs that run an exported model, built against an installed Pumice.
cmake_minimum_required(VERSION 4.4)
project(pumice_examples LANGUAGES C CXX)

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)

find_package(pumice REQUIRED)

add_executable(classify_c classify.c)
target_link_libraries(classify_c PRIVATE pumice::pumice)

add_executable(classify_cpp classify.cpp)
target_link_libraries(classify_cpp PRIVATE pumice::pumice)

add_executable(generate generate.c)
target_link_libraries(generate PRIVATE pumice::pumice)
