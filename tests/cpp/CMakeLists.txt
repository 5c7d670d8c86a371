find_package(GTest CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice_tests ${sources})
target_link_libraries(pumice_tests PRIVATE pumice GTest::gmock GTest::gtest_main)
# conda-forge's GoogleTest needs its own libstdc++, newer than the compiler's, and finds it at run time.
target_link_options(pumice_tests PRIVATE LINKER:--allow-shlib-undefined)
