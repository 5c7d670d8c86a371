// REPEAT(i, count, statement) is a loop that the preprocessor unrolls, for a literal count up
// to 16. NVIDIA's compiler ignores [[unroll]] in a large shader, or around a barrier or a shuffle,
// and then moves every array that the counter indexes from registers to memory.
#ifdef IS_SOFTWARE
// A driver for the CPU would take longer over the copies than over running them.
#define REPEAT(i, count, statement) \
  [[dont_unroll]] for (int i = 0; i < count; ++i) { statement; }
#else
#define REPEAT(i, count, statement) REPEAT_PASTED(i, count, statement)
#endif
#define REPEAT_PASTED(i, count, statement) REPEAT_##count(i, statement)
#define REPEAT_AT(i, value, statement) \
  {                                    \
    const int i = value;               \
    statement;                         \
  }

#define REPEAT_1(i, s) REPEAT_AT(i, 0, s)
#define REPEAT_2(i, s) REPEAT_1(i, s) REPEAT_AT(i, 1, s)
#define REPEAT_3(i, s) REPEAT_2(i, s) REPEAT_AT(i, 2, s)
#define REPEAT_4(i, s) REPEAT_3(i, s) REPEAT_AT(i, 3, s)
#define REPEAT_5(i, s) REPEAT_4(i, s) REPEAT_AT(i, 4, s)
#define REPEAT_6(i, s) REPEAT_5(i, s) REPEAT_AT(i, 5, s)
#define REPEAT_7(i, s) REPEAT_6(i, s) REPEAT_AT(i, 6, s)
#define REPEAT_8(i, s) REPEAT_7(i, s) REPEAT_AT(i, 7, s)
#define REPEAT_9(i, s) REPEAT_8(i, s) REPEAT_AT(i, 8, s)
#define REPEAT_10(i, s) REPEAT_9(i, s) REPEAT_AT(i, 9, s)
#define REPEAT_11(i, s) REPEAT_10(i, s) REPEAT_AT(i, 10, s)
#define REPEAT_12(i, s) REPEAT_11(i, s) REPEAT_AT(i, 11, s)
#define REPEAT_13(i, s) REPEAT_12(i, s) REPEAT_AT(i, 12, s)
#define REPEAT_14(i, s) REPEAT_13(i, s) REPEAT_AT(i, 13, s)
#define REPEAT_15(i, s) REPEAT_14(i, s) REPEAT_AT(i, 14, s)
#define REPEAT_16(i, s) REPEAT_15(i, s) REPEAT_AT(i, 15, s)
