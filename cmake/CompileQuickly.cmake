# A file spends most of its time parsing the same headers and instantiating the same templates as
# its neighbours. So the headers are precompiled, and a folder's files are compiled about a dozen at
# a time, which halves a build. Their file-local names must therefore differ.
#
# compile_quickly(target [further headers to precompile...])
function(compile_quickly target)
  target_precompile_headers(
    ${target} PRIVATE
    <algorithm> <filesystem> <functional> <map> <memory> <mutex> <optional> <ranges> <span>
    <unordered_map> <variant> <vector> <boost/container/small_vector.hpp> <fmt/ranges.h> ${ARGN})

  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "/.*\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME name)
    cmake_path(GET source PARENT_PATH folder)
    file(GLOB neighbours ${folder}/*.cpp)
    list(LENGTH neighbours count)
    # By a hash of the name, so that a new file moves no other.
    string(MD5 hash ${name})
    string(SUBSTRING ${hash} 0 4 hash)
    math(EXPR batch "0x${hash} % (${count} / 16 + 1)")
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()
