// Loads and stores by device address, with or without int64 and narrow storage.
// One element travels as a uvec2, and a chunk of several as a uvec4.

layout(buffer_reference, std430, buffer_reference_align = 4) buffer Bits32 { uint bits; };
layout(buffer_reference, std430, buffer_reference_align = 8) buffer Bits64 { uvec2 bits; };
layout(buffer_reference, std430, buffer_reference_align = 16) buffer Bits128 { uvec4 bits; };

// Adds in 64 bits, because indexing a buffer reference wraps at 4 GiB on some drivers.
uvec2 element(uvec2 base, uint index, uint size) {
#if HAS_INT64
  return unpackUint2x32(packUint2x32(base) + uint64_t(index) * size);
#else
  uint high, low, carry;
  umulExtended(index, size, high, low);
  low = uaddCarry(base.x, low, carry);
  return uvec2(low, base.y + high + carry);
#endif
}

uint low_word(uvec2 address) { return address.x; }

// The word that holds an address, or a later one. Buffers are whole words, so it is always there.
uint load_word_around(uvec2 address, uint later) {
  return Bits32(element(uvec2(address.x & ~3u, address.y), later, 4)).bits;
}

uint shift_in_word(uvec2 address) { return address.x * 8u & 31u; }

// The word that starts `shift` bits into `low`.
uint funnel(uint low, uint high, uint shift) {
#if HAS_INT64
  return uint(packUint2x32(uvec2(low, high)) >> shift);
#else
  return low >> shift | high << 1 << (31u - shift);
#endif
}

uvec2 load_part(uvec2 address, int bits) {
  return uvec2(bitfieldExtract(load_word_around(address, 0), int(shift_in_word(address)), bits), 0);
}

// Atomic, since other threads may be storing the rest of the word.
void store_part(uvec2 address, uvec2 value, int bits) {
  const uint shift = (address.x & 3u) * 8u;
  Bits32 word = Bits32(uvec2(address.x & ~3u, address.y));
  atomicAnd(word.bits, ~(((1u << bits) - 1u) << shift));
  atomicOr(word.bits, value.x << shift);
}

// In one step, so that values stored to one element at once do not mix. A retry means that another
// thread has finished.
void exchange_part(uvec2 address, uvec2 value, int bits) {
  Bits32 word = Bits32(uvec2(address.x & ~3u, address.y));
  uint seen = atomicOr(word.bits, 0u);
  for (uint expected = ~seen; seen != expected;) {
    expected = seen;
    const uint wanted = bitfieldInsert(expected, value.x, int(address.x & 3u) * 8, bits);
    seen = atomicCompSwap(word.bits, expected, wanted);
  }
}

#if HAS_STORAGE8
layout(buffer_reference, std430, buffer_reference_align = 1) buffer Bits8 { uint8_t bits; };
uvec2 load8(uvec2 address) { return uvec2(uint(Bits8(address).bits), 0); }
void store8(uvec2 address, uvec2 value) { Bits8(address).bits = uint8_t(value.x); }
#else
uvec2 load8(uvec2 address) { return load_part(address, 8); }
void store8(uvec2 address, uvec2 value) { store_part(address, value, 8); }
#endif

#if HAS_STORAGE16
layout(buffer_reference, std430, buffer_reference_align = 2) buffer Bits16 { uint16_t bits; };
uvec2 load16(uvec2 address) { return uvec2(uint(Bits16(address).bits), 0); }
void store16(uvec2 address, uvec2 value) { Bits16(address).bits = uint16_t(value.x); }
#else
uvec2 load16(uvec2 address) { return load_part(address, 16); }
void store16(uvec2 address, uvec2 value) { store_part(address, value, 16); }
#endif

uvec2 load32(uvec2 address) { return uvec2(Bits32(address).bits, 0); }
uvec2 load64(uvec2 address) { return Bits64(address).bits; }
void store32(uvec2 address, uvec2 value) { Bits32(address).bits = value.x; }
void store64(uvec2 address, uvec2 value) { Bits64(address).bits = value; }

// Stores that may race with others to the same element.
void scatter8(uvec2 address, uvec2 value) {
  HAS_STORAGE8 != 0 ? store8(address, value) : exchange_part(address, value, 8);
}
void scatter16(uvec2 address, uvec2 value) {
  HAS_STORAGE16 != 0 ? store16(address, value) : exchange_part(address, value, 16);
}
#define scatter32 store32
#define scatter64 store64

uvec4 load_chunk32(uvec2 address) { return uvec4(Bits32(address).bits, 0, 0, 0); }
uvec4 load_chunk64(uvec2 address) { return uvec4(Bits64(address).bits, 0, 0); }
uvec4 load_chunk128(uvec2 address) { return Bits128(address).bits; }
void store_chunk32(uvec2 address, uvec4 chunk) { Bits32(address).bits = chunk.x; }
void store_chunk64(uvec2 address, uvec4 chunk) { Bits64(address).bits = chunk.xy; }
void store_chunk128(uvec2 address, uvec4 chunk) { Bits128(address).bits = chunk; }

// Element i of a chunk.
uvec2 field8(uvec4 chunk, int i) { return uvec2(chunk[i / 4] >> (i % 4 * 8) & 0xffu, 0); }
uvec2 field16(uvec4 chunk, int i) { return uvec2(chunk[i / 2] >> (i % 2 * 16) & 0xffffu, 0); }
uvec2 field32(uvec4 chunk, int i) { return uvec2(chunk[i], 0); }
uvec2 field64(uvec4 chunk, int i) { return uvec2(chunk[2 * i], chunk[2 * i + 1]); }

uint left_in_run(uint coordinate, Divisor run) { return run.x - peel(coordinate, run); }

// The position of a lane in a vector from `first` to `last` that jumps after `left` elements.
uint broken_run(uint first, uint last, uint stride, uint left, uint lane, uint width) {
  return (lane < left ? first : last - (width - 1) * stride) + lane * stride;
}

// gpu::IndexFault.
layout(buffer_reference, std430, buffer_reference_align = 8) buffer IndexFault {
  uint raised;
  uint size;
  uvec2 index;
};

// The last bad index that this thread met. A store on the spot would keep later loads waiting.
uvec2 bad_index;
uint bad_index_size = 0u;
// Whether every index has been good since this was last set.
bool indices_are_good = true;

// An int64 index as a uint below `size`, which is not 0. A bad one is noted, and gives 0.
uint checked_index(uvec2 index, uint size, bool wraps) {
  uvec2 at = index;
  if (wraps && index.y == ~0u) at.x = uaddCarry(index.x, size, at.y), at.y ^= 1u;
  const bool is_good = at.y == 0u && at.x < size;
  bad_index = is_good ? bad_index : index;
  bad_index_size = is_good ? bad_index_size : size;
  indices_are_good = indices_are_good && is_good;
  return is_good ? at.x : 0u;
}

void report_bad_index(uvec2 fault) {
  if (bad_index_size == 0u) return;
  IndexFault(fault).size = bad_index_size;
  IndexFault(fault).index = bad_index;
  IndexFault(fault).raised = 1u;
}
