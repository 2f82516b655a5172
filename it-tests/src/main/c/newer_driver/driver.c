/* A minimal driver with a version of cuStreamSynchronize that is newer than the call table. */
#include <string.h>

int cuStreamSynchronize(void *stream) { return stream != NULL; }

/* A wrapper could not forward the floating-point parameter. */
int cuStreamSynchronize_v9(double timeout_seconds) { return timeout_seconds != 1.5; }

int cuGetProcAddress_v2(const char *name, void **address, int cuda_version) {
  *address = cuda_version >= 99000 ? (void *)cuStreamSynchronize_v9 : (void *)cuStreamSynchronize;
  return strcmp(name, "cuStreamSynchronize");
}
