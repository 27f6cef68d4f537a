// The kernels in the order of their launches, with what passes between them and where the time goes.
#pragma once
#include "analysis/kernels/kernel_graph.h"
#include "viz/drawing.h"

namespace fusescope::viz {

inline constexpr int most_kernel_detail = 2;

struct KernelsPictureOptions {
  Point size;       ///< It is taller if its rows need that.
  int chosen = -1;  ///< That one has every detail, and its edges stand out.
  int detail = -1;  ///< Of the others, from one line each; -1 for the most that fits.
};

struct KernelsPicture {
  Drawing drawing;  ///< An element's `item` is its kernel.
  int detail = 0;
};

KernelsPicture kernels_picture(const KernelGraph& graph, const KernelsPictureOptions& options);

}  // namespace fusescope::viz
