# `cmake --install`: libpumice, its C and C++ headers, and the files for find_package(pumice).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pumice)

# The libraries that it needs lie in a folder of their own, where they hide none of the user's.
set_target_properties(pumice PROPERTIES INSTALL_RPATH $ORIGIN/pumice)
install(TARGETS pumice EXPORT pumice RUNTIME_DEPENDENCY_SET needed FILE_SET HEADERS)
install(
  RUNTIME_DEPENDENCY_SET needed
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pumice
  PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.")

# For systems that have a driver and no loader. See load_vulkan().
find_library(VULKAN_LOADER vulkan REQUIRED)
file(REAL_PATH ${VULKAN_LOADER} loader)
install(FILES ${loader} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pumice RENAME libpumice-vulkan.so.1)

install(EXPORT pumice NAMESPACE pumice:: FILE pumiceConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(pumiceConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/pumiceConfigVersion.cmake DESTINATION ${package_folder})
