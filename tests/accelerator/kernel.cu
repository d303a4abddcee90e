// A kernel for test_runtime.py, which builds it with nvcc.
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;

__global__ void add_positions(const float* x, float* y) { y[blockIdx.x] = x[blockIdx.x] + blockIdx.x; }

static ffi::Error launch(cudaStream_t stream, In x, ffi::ResultBuffer<ffi::F32> y) {
  add_positions<<<x.element_count(), 1, 0, stream>>>(x.typed_data(), y->typed_data());
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    AddPositions, launch,
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Arg<In>().Ret<In>());
