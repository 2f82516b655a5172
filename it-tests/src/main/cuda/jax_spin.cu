// Exposes the kernel "spin" as a JAX custom call. The call does not modify its operand.
#include "kernels.cu"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

static ffi::Error launch_spin_kernel(cudaStream_t stream, ffi::AnyBuffer, ffi::Result<ffi::AnyBuffer>, int64_t millis) {
  spin<<<1, 1, 0, stream>>>(millis);
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Spin, launch_spin_kernel,
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>().Attr<int64_t>(
        "millis"));
