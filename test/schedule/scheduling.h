// Schedules from text, and their loops as text.
#pragma once
#include <gmock/gmock.h>

#include "schedule/axis_maps.h"
#include "schedule/step.h"
#include "support/schedules.h"

namespace fusescope {

inline constexpr std::string_view softmax_text =
    "size M = 8; size N = 300; input x f32[M, N]; peak = max(x, axes=[1], keepdim=true); d = sub(x, peak);"
    "e = exp(d); total = sum(e, axes=[1], keepdim=true); y = div(e, total); output y";
inline constexpr std::string_view bias_text =
    "size M = 8; size N = 300; input x f32[M, N]; input b f32[N]; c = neg(b); t = add(x, c); y = relu(t); "
    "output y";
inline constexpr std::string_view blur_text =
    "size N = 100; input x f32[N]; t = exp(x); l = shift(t, offsets=[1]); r = shift(t, offsets=[-2]); y = "
    "add(l, r); output y";

inline std::string loops_of(const Schedule& schedule, std::string_view tensor) {
  return describe_loops(schedule, schedule.tensors[schedule.find(tensor)].stage);
}

}  // namespace fusescope
