// Prints the token ids that follow a prompt, from a file that `Generator.export` wrote.
#include <inttypes.h>
#include <pumice.h>
#include <stdio.h>
#include <stdlib.h>

// A longer prompt goes in parts, which bounds the memory for its temporaries.
enum { CHUNK = 512 };

static void check(pumice_status status) {
  if (status == PUMICE_OK) return;
  fprintf(stderr, "%s\n", pumice_last_error());
  exit(1);
}

static int64_t number(const char* text) {
  char* end;
  const int64_t value = strtoll(text, &end, 10);
  if (*text != '\0' && *end == '\0' && value >= 0) return value;
  fprintf(stderr, "'%s' is not a count or a token id\n", text);
  exit(2);
}

// Adds tokens to the model's cache at `*position`, which it advances, and gives the next token.
static int64_t step(const pumice_model* model, const int64_t* tokens, int64_t count,
                    int64_t* position) {
  const int64_t sizes[] = {1, count};
  const int64_t seed = 0;
  const pumice_tensor inputs[] = {
      {.dtype = PUMICE_INT64, .rank = 2, .sizes = sizes, .data = tokens},
      {.dtype = PUMICE_INT64, .rank = 1, .sizes = sizes, .data = position},
      {.dtype = PUMICE_INT64, .rank = 1, .sizes = sizes, .data = &seed},
  };
  pumice_results* results;
  check(pumice_model_run(model, inputs, 3, &results));
  size_t outputs;
  const int64_t next = *(const int64_t*)pumice_results_tensors(results, &outputs)->data;
  pumice_results_free(results);
  *position += count;
  return next;
}

int main(int argc, char** argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: %s MODEL.pt2 NEW_TOKENS ID...\n", argv[0]);
    return 2;
  }
  pumice_model* model;
  check(pumice_model_load(argv[1], 0, &model));

  int64_t position = 0;
  int64_t token = 0;
  for (int i = 3; i < argc;) {
    int64_t chunk[CHUNK];
    int count = 0;
    while (count < CHUNK && i < argc) chunk[count++] = number(argv[i++]);
    token = step(model, chunk, count, &position);
  }
  for (int64_t left = number(argv[2]); left > 0; --left) {
    printf("%" PRId64 "\n", token);
    if (left > 1) token = step(model, &token, 1, &position);
  }
  pumice_model_free(model);
  return 0;
}
