// Runs exported PyTorch models on a Vulkan GPU, with neither PyTorch nor Python.
//
// Any thread may call any function, and threads may run one model at once. A function that returns
// a status leaves its out parameters null or zero when it fails.
#ifndef PUMICE_H
#define PUMICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(modernize-use-using, performance-enum-size, readability-identifier-naming): it is C
#ifdef __cplusplus
extern "C" {
#endif

typedef enum pumice_status {
  PUMICE_OK = 0,
  PUMICE_BAD_ARGUMENT = 1,  // a wrong input, or a null pointer
  PUMICE_BAD_FILE = 2,      // missing, damaged, or no exported model
  PUMICE_BAD_INDEX = 3,     // an op met an index out of range; the model still works
  PUMICE_UNSUPPORTED = 4,   // valid, but beyond Pumice or this GPU
  PUMICE_OUT_OF_MEMORY = 5,
  PUMICE_DEVICE_ERROR = 6,  // no driver, no such device, or a lost one
  PUMICE_FAILED = 7,        // anything else, such as an op that refuses its operands
} pumice_status;

typedef enum pumice_dtype {
  PUMICE_BOOL = 0,
  PUMICE_UINT8 = 1,
  PUMICE_INT8 = 2,
  PUMICE_INT16 = 3,
  PUMICE_INT32 = 4,
  PUMICE_INT64 = 5,
  PUMICE_FLOAT16 = 6,
  PUMICE_BFLOAT16 = 7,
  PUMICE_FLOAT32 = 8,
  PUMICE_FLOAT64 = 9,
} pumice_dtype;

// A view of host memory. A Python number passes as a tensor of rank 0.
typedef struct pumice_tensor {
  pumice_dtype dtype;
  size_t rank;
  const int64_t* sizes;
  const void* data;        // the element whose indices are all zero
  const int64_t* strides;  // in elements; null for row-major
  bool writable;           // whether to update it, should the model write this input in place
} pumice_tensor;

// An input or an output of a model. Its pointers last as long as the model.
typedef struct pumice_port {
  const char* name;
  pumice_dtype dtype;
  size_t rank;
  const int64_t* sizes;  // -1 for a size that may vary
  const int64_t*
      example_sizes;  // as traced, or the bounds of a .pte; -1 for a size that depends on data
} pumice_port;

typedef struct pumice_model pumice_model;
typedef struct pumice_results pumice_results;

// Why this thread's last failed call failed. It lasts until this thread's next failure.
const char* pumice_last_error(void);

// Bytes an element, or 0 for what is no dtype.
size_t pumice_dtype_size(pumice_dtype dtype);

// Devices count from 0, best first. A name lasts as long as the process.
pumice_status pumice_device_count(int* count);
pumice_status pumice_device_name(int device, const char** name);

// Reads torch.export's .pt2 or ExecuTorch's .pte, and puts its weights on the device. The model is
// the file's method "forward", or else its first.
pumice_status pumice_model_load(const char* path, int device, pumice_model** model);
// No thread may still be running it. Null does nothing.
void pumice_model_free(pumice_model* model);

// The names of the file's methods, with their number in `count`. They last as long as the model.
const char* const* pumice_model_methods(const pumice_model* model, size_t* count);
// Another method of the same file, which shares its weights. Free the two in any order.
pumice_status pumice_model_method(const pumice_model* model, const char* name,
                                  pumice_model** method);

// Gives the bytes that an ExecuTorch program holds under `key`, or null if there are none. They
// must last until it is called again, or the load returns.
typedef const void* (*pumice_named_data)(void* context, const char* key, size_t* size);
// Reads one delegate that ExecuTorch's VulkanPartitioner wrote, for a backend of its runtime.
pumice_status pumice_model_load_delegate(const void* blob, size_t size, pumice_named_data find,
                                         void* context, int device, pumice_model** model);

// Each gives an array, and its length in `count`.
const pumice_port* pumice_model_inputs(const pumice_model* model, size_t* count);
const pumice_port* pumice_model_outputs(const pumice_model* model, size_t* count);

// Takes one tensor for each input, and waits for the results.
pumice_status pumice_model_run(const pumice_model* model, const pumice_tensor* inputs, size_t count,
                               pumice_results** results);

// One row-major tensor for each output. They last until the results are freed.
const pumice_tensor* pumice_results_tensors(const pumice_results* results, size_t* count);
// Null does nothing.
void pumice_results_free(pumice_results* results);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using, performance-enum-size, readability-identifier-naming)

#endif
