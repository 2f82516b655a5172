/*
 * SIMULATED DRIVER, for tests only: asynchronous copies and memsets. A zero-length operation enqueues nothing, as on a
 * GPU.
 */
#include "api.h"

/* The index of WidthInBytes in CUDA_MEMCPY2D, and in CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER, in 64-bit words. */
enum { WIDTH_INDEX_2D = 14, WIDTH_INDEX_3D = 22 };

/* Queues an operation that takes SIM_COPY_MS milliseconds and moves no data. */
static int submit_transfer(void *stream, size_t byte_count) {
  if (byte_count) submit_op(stream, (struct op){.duration_ms = get_env_int("SIM_COPY_MS", 0)});
  return 0;
}

API cuMemcpyDtoDAsync_v2(void *destination, const void *source, size_t size, void *stream) {
  BEGIN_CONTEXT_CALL;
  memmove(destination, source, size);
  return submit_transfer(stream, size);
}

API cuMemcpyPeerAsync(void *destination, void *destination_context, const void *source, void *source_context,
                      size_t size, void *stream) {
  (void)destination_context, (void)source_context;
  return cuMemcpyDtoDAsync_v2(destination, source, size, stream);
}

API cuMemcpy2DAsync_v2(const size_t *descriptor, void *stream) {
  BEGIN_CONTEXT_CALL;
  return submit_transfer(stream, descriptor[WIDTH_INDEX_2D] * descriptor[WIDTH_INDEX_2D + 1]);
}

API cuMemcpy3DAsync_v2(const size_t *descriptor, void *stream) {
  BEGIN_CONTEXT_CALL;
  const size_t *extent = descriptor + WIDTH_INDEX_3D;
  return submit_transfer(stream, extent[0] * extent[1] * extent[2]);
}

API cuMemcpy3DPeerAsync(const size_t *descriptor, void *stream) { return cuMemcpy3DAsync_v2(descriptor, stream); }

API cuMemcpyBatchAsync_v2(void **destination, void **source, const size_t *sizes, size_t count, void *attributes,
                          size_t *attribute_indices, size_t attribute_count, void *stream) {
  (void)attributes, (void)attribute_indices, (void)attribute_count;
  int result = 0;
  for (size_t i = 0; i < count && !result; i++)
    result = cuMemcpyDtoDAsync_v2(destination[i], source[i], sizes[i], stream);
  return result;
}

API cuMemsetD2D8Async(void *memory, size_t pitch, unsigned char value, size_t width, size_t height, void *stream) {
  (void)memory, (void)pitch, (void)value;
  BEGIN_CONTEXT_CALL;
  return submit_transfer(stream, width * height);
}

/* Sets only the first 32-bit element. */
API cuMemsetD32Async(uint32_t *memory, uint32_t value, size_t count, void *stream) {
  BEGIN_CONTEXT_CALL;
  if (count) submit_op(stream, (struct op){.write_address = memory, .value = value});
  return 0;
}

API cuMemsetD32_v2(uint32_t *memory, uint32_t value, size_t count) {
  return cuMemsetD32Async(memory, value, count, NULL);
}
