"""The program of docs/tutorial.md. It has a deliberate bug: a delay of 20 ms lasts for 20 s."""

import ctypes

# A kernel that busy-waits for duration_ms milliseconds.
PTX = b"""
.version 7.8
.target sm_75
.address_size 64
.visible .entry spin_delay(.param .u64 duration_ms) {
  .reg .pred %is_early;
  .reg .u64 %duration, %now, %deadline;
  ld.param.u64 %duration, [duration_ms];
  mov.u64 %now, %globaltimer;
  mad.lo.u64 %deadline, %duration, 1000000, %now;
POLL:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %is_early, %now, %deadline;
  @%is_early bra POLL;
  ret;
}
"""

cuda = ctypes.CDLL("libcuda.so.1")


def check_result(result: int) -> None:
    if result != 0:
        raise RuntimeError(f"CUDA error {result}")


def load_kernel() -> ctypes.c_void_p:
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    check_result(cuda.cuInit(0))
    check_result(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    check_result(cuda.cuCtxSetCurrent(context))
    check_result(cuda.cuModuleLoadData(ctypes.byref(module), PTX))
    check_result(cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"spin_delay"))
    return kernel


def run_delay(kernel: ctypes.c_void_p, seconds: float) -> None:
    duration_ms = ctypes.c_uint64(round(seconds * 1_000_000))
    parameters = ctypes.byref(ctypes.pointer(duration_ms))
    check_result(cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, parameters, None))
    check_result(cuda.cuCtxSynchronize())


if __name__ == "__main__":
    run_delay(load_kernel(), seconds=0.02)
    print("done")
