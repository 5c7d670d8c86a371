// The loads of memory.glsl again, for an address in an image. See gpu/images.h.
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_EXT_samplerless_texture_functions : require

layout(set = 0, binding = 0) uniform utexture2D images[];

const uint kImageWidth = 4096;

uvec4 texel(uint image, uint index) {
  return texelFetch(images[image], ivec2(index % kImageWidth, index / kImageWidth), 0);
}

// Each holds a gpu::image_address, for elements of so many bits.
struct Image16 {
  uvec2 at;
};
struct Image32 {
  uvec2 at;
};

Image16 element(Image16 base, uint index, uint size) {
  return Image16(uvec2(base.at.x + index * size, base.at.y));
}
Image32 element(Image32 base, uint index, uint size) {
  return Image32(uvec2(base.at.x + index * size, base.at.y));
}

uint low_word(Image16 address) { return address.at.x; }
uint low_word(Image32 address) { return address.at.x; }

// The words of the texel that holds an address, or of a later one.
uvec2 words_around(Image16 address, uint later) {
  const uvec4 halves = texel(address.at.y, address.at.x / 8 + later);
  return halves.xz | halves.yw << 16;
}
uvec4 words_around(Image32 address) { return texel(address.at.y, address.at.x / 16); }

uint load_word_around(Image16 address, uint later) {
  const Image16 word = element(address, later, 4);
  const uvec2 words = words_around(word, 0);
  return (word.at.x & 4u) == 0 ? words.x : words.y;
}

uint shift_in_word(Image16 address) { return shift_in_word(address.at); }

uvec2 load16(Image16 address) {
  return uvec2(load_word_around(address, 0) >> shift_in_word(address) & 0xffffu, 0);
}
uvec4 load_chunk32(Image16 address) { return uvec4(load_word_around(address, 0), 0, 0, 0); }
uvec4 load_chunk64(Image16 address) { return uvec4(words_around(address, 0), 0, 0); }
uvec4 load_chunk128(Image16 address) {
  return uvec4(words_around(address, 0), words_around(address, 1));
}

uvec4 load_chunk128(Image32 address) { return words_around(address); }
uvec4 load_chunk64(Image32 address) {
  const uvec4 words = words_around(address);
  return uvec4((address.at.x & 8u) == 0 ? words.xy : words.zw, 0, 0);
}
uvec2 load32(Image32 address) {
  const uvec4 pair = load_chunk64(address);
  return uvec2((address.at.x & 4u) == 0 ? pair.x : pair.y, 0);
}
