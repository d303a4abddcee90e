// Kernels for test_ffi.py: c++ -std=c++17 -shared -fPIC -I <ffi_include_dir()> kernels.cc
#include <atomic>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;

static ffi::Error scale(In x, Out y, float factor) {
  if (factor == 0) return ffi::Error::InvalidArgument("the factor is zero");
  for (size_t i = 0; i < x.element_count(); ++i) y->typed_data()[i] = factor * x.typed_data()[i];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Scale, scale,
                              ffi::Ffi::Bind().Arg<In>().Ret<In>().Attr<float>("factor"));

// The sum of `x`, and the number of elements of `other`.
static ffi::Error survey(In x, In other, Out sums, Out counts) {
  size_t lanes = sums->element_count(), width = x.element_count() / lanes;
  for (size_t lane = 0; lane < lanes; ++lane) {
    float sum = 0;
    for (size_t i = 0; i < width; ++i) sum += x.typed_data()[lane * width + i];
    sums->typed_data()[lane] = sum;
    counts->typed_data()[lane] = other.element_count();
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Survey, survey,
                              ffi::Ffi::Bind().Arg<In>().Arg<In>().Ret<In>().Ret<In>());

// One number from each kind of attribute.
static ffi::Error echo(Out y, ffi::Dictionary attributes) {
  float* out = y->typed_data();
  out[0] = *attributes.get<int64_t>("integer");
  out[1] = *attributes.get<double>("real");
  out[2] = *attributes.get<bool>("flag");
  out[3] = attributes.get<std::string_view>("text")->size();
  out[4] = (*attributes.get<ffi::Span<const int32_t>>("vector"))[1];
  out[5] = *attributes.get<ffi::Dictionary>("nested")->get<uint8_t>("byte");
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Echo, echo, ffi::Ffi::Bind().Ret<In>().Attrs());

// An effect: it appends to a log that Python reads.
extern "C" {
float logged[64];
std::atomic<int> count;
}
static ffi::Error record(ffi::Token, In x, ffi::Result<ffi::Token>) {
  logged[count++ % 64] = x.typed_data()[0];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Record, record,
                              ffi::Ffi::Bind().Arg<ffi::Token>().Arg<In>().Ret<ffi::Token>());


// The same effect, for a caller that passes no tokens.
static ffi::Error note(In x, ffi::Result<In> y) {
  logged[count++ % 64] = y->typed_data()[0] = x.typed_data()[0];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Note, note, ffi::Ffi::Bind().Arg<In>().Ret<In>());


// A kernel with state, which is made when the program is compiled.
struct Offset {
  static inline ffi::TypeId id = {};
  float value;
};
static ffi::TypeInfo offset_info = ffi::MakeTypeInfo<Offset>();
extern "C" void* offset_pointer(int which) { return which ? (void*)&offset_info : &Offset::id; }

static ffi::ErrorOr<std::unique_ptr<Offset>> make_offset(float by) {
  return std::make_unique<Offset>(Offset{by});
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(MakeOffset, make_offset,
                              ffi::Ffi::BindInstantiate().Attr<float>("by"));

static ffi::Error shift(Offset* offset, In x, Out y) {
  y->typed_data()[0] = x.typed_data()[0] + offset->value;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Shift, shift,
                              ffi::Ffi::Bind().Ctx<ffi::State<Offset>>().Arg<In>().Ret<In>());
