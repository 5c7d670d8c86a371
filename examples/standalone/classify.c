// Prints the class that an exported image classifier gives to a plain grey picture.
#include <pumice.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 224, COUNT = 3 * SIDE * SIDE };

static void check(pumice_status status) {
  if (status == PUMICE_OK) return;
  fprintf(stderr, "%s\n", pumice_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL.pt2\n", argv[0]);
    return 2;
  }
  pumice_model* model;
  check(pumice_model_load(argv[1], 0, &model));

  static float pixels[COUNT];
  for (int i = 0; i < COUNT; ++i) pixels[i] = 0.5f;
  const int64_t sizes[] = {1, 3, SIDE, SIDE};
  const pumice_tensor image = {.dtype = PUMICE_FLOAT32, .rank = 4, .sizes = sizes, .data = pixels};
  pumice_results* results;
  check(pumice_model_run(model, &image, 1, &results));

  size_t count;
  const pumice_tensor* output = pumice_results_tensors(results, &count);
  if (count == 0 || output->dtype != PUMICE_FLOAT32 || output->rank != 2) {
    fprintf(stderr, "the model should return a row of float32 scores\n");
    return 1;
  }
  const float* scores = output->data;
  int best = 0;
  for (int i = 1; i < output->sizes[1]; ++i) {
    if (scores[i] > scores[best]) best = i;
  }
  printf("class %d, score %f\n", best, scores[best]);

  pumice_results_free(results);
  pumice_model_free(model);
  return 0;
}
