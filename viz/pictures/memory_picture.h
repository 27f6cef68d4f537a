// A block's shared memory as bytes against time, and below it what a thread's registers hold.
#pragma once
#include "lower/lower.h"
#include "viz/pictures/time_axis.h"

namespace fusescope::viz {

TimePicture memory_picture(const timeline::Timeline& timeline, const Lowered& lowered,
                           const SizeValues& sizes, const Target& target, const TimePictureOptions& options);

}  // namespace fusescope::viz
