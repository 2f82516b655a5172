// runtime_job KERNEL_MS: a program that uses the CUDA runtime API. The kernel faults if KERNEL_MS is negative.
#include <cstdio>
#include <cstdlib>

#include "kernels.cu"

int main(int, char **argv) {
  long long kernel_ms = atoll(argv[1]);
  int *device_counter, count = 0;
  cudaMalloc(&device_counter, sizeof count);
  cudaMemset(device_counter, 0, sizeof count);
  add_one<<<4, 32>>>(device_counter);
  if (kernel_ms < 0) write_astray<<<1, 1>>>(8);
  if (kernel_ms >= 0) solver::relax<<<1, 1>>>(kernel_ms);
  cudaDeviceSynchronize();
  cudaMemcpy(&count, device_counter, sizeof count, cudaMemcpyDeviceToHost);
  printf("counted %d\n", count);
}
