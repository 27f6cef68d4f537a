// Where one element came from: the thread that wrote it, and the elements that its ops read.
#pragma once
#include "debug/numerics/numerics.h"

namespace fusescope {

/// The elements of one tensor that the traced one depends on.
struct TracedPart {
  TensorId tensor;
  int64_t count = 0;
  std::string text;        ///< `x[3, :], 4096 elements`, or `peak[3, 0] = 3.5 in the reference`
  std::vector<bool> mask;  ///< By row-major index.
};

struct ElementTrace {
  TensorId tensor;
  int64_t element = 0;  ///< Row-major.
  std::string name;     ///< `y[3, 5]`
  std::string value;    ///< `y[3, 5] = 0.25; f64 gives 0.2501, an error of 0.0001`
  std::optional<ElementWriter> writer;
  std::string written_by;         ///< A sentence; empty unless the tensor is an output.
  std::string warning;            ///< Sentences, if the kernels' value is not what the parts give.
  std::vector<TracedPart> parts;  ///< In the order of `Numerics::order`, without the element itself.
};

/// `element` is text such as `y[3, 5]`.
Result<ElementTrace> trace_element(const Numerics& numerics, std::string_view element,
                                   const std::stop_token& stop = {});
std::string trace_text(const Numerics& numerics, const ElementTrace& trace);

}  // namespace fusescope
