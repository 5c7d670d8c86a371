// Copies a few words, for small transfers between the host and the device.
#version 460
#extension GL_EXT_buffer_reference : require

layout(local_size_x = 128) in;

layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };

layout(push_constant) uniform Parameters {
  Words to;
  Words from;
  uint count;
};

void main() {
  const uint i = gl_GlobalInvocationID.x;
  if (i < count) to.at[i] = from.at[i];
}
