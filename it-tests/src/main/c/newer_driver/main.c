/*
 * newer-driver import|dlsym|cuGetProcAddress|known: obtains cuStreamSynchronize_v9 by that method and calls it twice.
 * "known" obtains only the first version. Exits with 0 if the calls receive their arguments.
 */
#include <dlfcn.h>
#include <string.h>

int cuStreamSynchronize_v9(double timeout_seconds);
int cuGetProcAddress_v2(const char *name, void **address, int cuda_version);

static int call_function(const char *method) {
  void *address = NULL;
  if (!strcmp(method, "import")) return cuStreamSynchronize_v9(1.5);
  if (!strcmp(method, "known"))
    return cuGetProcAddress_v2("cuStreamSynchronize", &address, 13000) || !dlsym(RTLD_DEFAULT, "cuStreamSynchronize");
  if (!strcmp(method, "dlsym")) address = dlsym(RTLD_DEFAULT, "cuStreamSynchronize_v9");
  if (!strcmp(method, "cuGetProcAddress")) cuGetProcAddress_v2("cuStreamSynchronize", &address, 99000);
  return ((int (*)(double))address)(1.5);
}

int main(int argc, char **argv) { return argc != 2 || call_function(argv[1]) || call_function(argv[1]); }
