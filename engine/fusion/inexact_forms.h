// The forms of ops that change numerics, each with its tolerance. The steps accept what is listed here, the
// check allows just this much, and the user is told the same numbers.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/inexact_op.h"
#include "fusion/op_kind.h"

namespace fusescope {

/// The most terms in a run of `OpForm::Fp8Runs`.
inline constexpr int fp8_run = 128;

struct Tolerance {
  double ulps = 0;
  double ulps_per_operand = 0;  ///< For each unit of |x|, since an exponential magnifies its operand's error.
  double absolute = 0;          ///< Allowed where it is more than the ulps.
  bool flushes = false;         ///< A subnormal result may be 0.
  double ulps_per_8_terms = 0;  ///< Of a matmul, in ulps of the sum of its terms' magnitudes.
  double of_each_product = 0;   ///< Of a matmul; relative.
  bool is_unrounded = false;    ///< A narrow result may keep all the bits of f32,
  bool is_rounded_elsewhere = false;  ///< or err by a relative half ulp of its type.
  bool may_lose_nan = false;          ///< A result that is not finite may be anything.

  Tolerance& operator+=(const Tolerance& other);
};

struct InexactForm {
  OpForm form = OpForm::Approximate;
  /// `Matmul` stands for `mma` and `linear` too. A form with none suits any op, and adds to its other forms.
  std::optional<OpKind> kind;
  Tolerance tolerance;
  /// Follows "`y` is". `{}` stands for the tolerance.
  std::string_view wording;

  /// "approximate: within 4 ulp or 2^-21"
  [[nodiscard]] std::string text() const;
};

/// Null if the op has no such form.
const InexactForm* find_form(OpKind kind, OpForm form);
/// "exp, log, sqrt"
std::string ops_with_form(OpForm form);

}  // namespace fusescope
