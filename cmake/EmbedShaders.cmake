# Writes OUTPUT, which defines shader_file() over every .glsl file below ROOT.
file(GLOB_RECURSE paths RELATIVE ${ROOT} ${ROOT}/*.glsl)
foreach(path ${paths})
  file(READ ${ROOT}/${path} text)
  string(APPEND cases "  if (path == \"${path}\") return R\"glsl(${text})glsl\";\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"base/error.h\"
#include \"base/shader_files.h\"

std::string_view pumice::shader_file(std::string_view path) {
${cases}  fail(Fault::Runtime, \"no shader file {}\", path);
}
")
