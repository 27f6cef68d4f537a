// Times, shares and rates, as the pictures and the window spell them.
#pragma once
#include <string>

namespace fusescope {

/// "92.1 µs", "1.35 ms"
std::string duration_text(double microseconds);
/// "≈92 µs", "≈1.4 ms"
std::string estimated_duration_text(double microseconds);
/// "38%", for 0.38.
std::string percent_text(double part);
/// "612 TFLOP/s"
std::string flops_text(double flops_per_second);

}  // namespace fusescope
