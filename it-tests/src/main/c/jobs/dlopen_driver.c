/*
 * dlopen_driver dlopen|dlmopen DRIVER KERNEL_MS: loads the driver library DRIVER at run time, and waits for a kernel
 * of KERNEL_MS through that library.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALL(name, ...) ((int (*)())dlsym(driver, name))(__VA_ARGS__)

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  void *driver = strcmp(argv[1], "dlmopen") ? dlopen(argv[2], RTLD_NOW) : dlmopen(LM_ID_NEWLM, argv[2], RTLD_NOW);
  void *context, *module, *kernel;
  long long kernel_ms = atoll(argv[3]);
  if (!driver) return fprintf(stderr, "%s\n", dlerror()), 3;
  return CALL("cuInit", 0) || CALL("cuCtxCreate_v2", &context, 0, 0) || CALL("cuModuleLoadData", &module, "spin") ||
         CALL("cuModuleGetFunction", &kernel, module, "spin") ||
         CALL("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&kernel_ms}, NULL) ||
         CALL("cuCtxSynchronize", 0);
}
