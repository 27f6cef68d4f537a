// Ops on complex numbers, each known to lie in a disc. Nothing is promised near infinity or a branch cut.
#include "reference/elementwise.h"

namespace fusescope::reference {
namespace {

using ComplexNumber = std::complex<double>;

/// A complex function is made of a few library calls and products; this many roundings cover them.
constexpr double function_roundings = 64;

class DiscArithmetic {
 public:
  explicit DiscArithmetic(DType type) : precision_(precision_of(type)) {}

  [[nodiscard]] Bounds add(const Bounds& a, const Bounds& b) const {
    return finish(center_of(a) + center_of(b), a.radius + b.radius, 4);
  }

  [[nodiscard]] Bounds multiply(const Bounds& a, const Bounds& b) const {
    return finish(center_of(a) * center_of(b), size(a) * b.radius + size(b) * a.radius + a.radius * b.radius,
                  8);
  }

  [[nodiscard]] Bounds divide(const Bounds& a, const Bounds& b) const {
    const ComplexNumber center = center_of(a) / center_of(b);
    const double least = size(b) - b.radius;
    if (!(least > std::sqrt(precision_.smallest)) || !moderate(size(a)) || !moderate(size(b))) {
      return disc(center, infinity);
    }
    const double underflow = precision_.smallest / least;
    return finish(center, (a.radius + std::abs(center) * b.radius) / least + underflow, 16);
  }

  /// Exp, sin, cos, sinh or cosh, with the most that its slope can be within the disc.
  [[nodiscard]] Bounds entire(const Bounds& z, ComplexNumber center, double slope) const {
    return finish(center, slope * z.radius, function_roundings);
  }

  [[nodiscard]] Bounds exp(const Bounds& z) const {
    return entire(z, std::exp(center_of(z)), std::exp(z.value + z.radius));
  }

  [[nodiscard]] Bounds log(const Bounds& z) const {
    const double slope = clearance(z) > 0 ? 1 / clearance(z) : infinity;
    return finish(std::log(center_of(z)), slope * z.radius + function_roundings * precision_.unit,
                  function_roundings);
  }

  [[nodiscard]] Bounds sqrt(const Bounds& z) const {
    const double slope = clearance(z) > 0 ? 0.5 / std::sqrt(clearance(z)) : infinity;
    return finish(std::sqrt(center_of(z)), slope * z.radius, function_roundings);
  }

  [[nodiscard]] Bounds magnitude(const Bounds& z, DType type) const {
    const Bounds spread = finish(size(z), z.radius, function_roundings);
    Bounds result = convert(spread, DType::C128, real_type(type));
    if (result.low < 0) result.low = 0;
    return result;
  }

  [[nodiscard]] static double size(const Bounds& z) { return std::abs(center_of(z)); }

 private:
  /// Products of two such numbers do not overflow.
  [[nodiscard]] bool moderate(double magnitude) const {
    return magnitude < std::sqrt(precision_.largest) / 2;
  }

  /// The least magnitude in the disc, or 0 if it touches the negative real axis.
  [[nodiscard]] double clearance(const Bounds& z) const {
    const double least = size(z) - z.radius;
    const bool on_cut = z.value <= 0 && std::abs(z.imag) <= z.radius;
    return on_cut || !(least > std::sqrt(precision_.smallest)) || !moderate(size(z)) ? 0 : least;
  }

  /// A radius that came out as NaN allows anything, as does one beyond moderate numbers.
  [[nodiscard]] Bounds finish(ComplexNumber center, double radius, double roundings) const {
    const double reach = std::abs(center) + radius;
    return disc(center, moderate(reach) ? radius + roundings * precision_.unit * reach + precision_.smallest
                                        : infinity);
  }

  Precision precision_;
};

}  // namespace

Bounds compute_complex(OpKind kind, const Bounds& a, const Bounds& b, DType type) {
  using enum OpKind;
  const DiscArithmetic discs(type);
  const ComplexNumber z = center_of(a);
  const auto of_a = [&](OpKind other) { return compute_complex(other, a, {}, type); };
  const bool unknown = std::isinf(a.radius);
  switch (kind) {
    case Neg: return disc(-z, a.radius);
    case Abs: return discs.magnitude(a, type);
    case Real: return convert(a, type, real_type(type));
    case Imag: return convert(disc({a.imag, a.value}, a.radius), type, real_type(type));
    case Isnan: return truth(std::isnan(a.value) || std::isnan(a.imag), true, unknown);
    case Isinf: return truth(std::isinf(a.value) || std::isinf(a.imag), true, unknown);
    case Isfinite: return truth(std::isfinite(a.value) && std::isfinite(a.imag), unknown, true);
    case Exp: return discs.exp(a);
    case Log: return discs.log(a);
    case Sqrt: return discs.sqrt(a);
    case Rsqrt: return discs.divide(disc(1, 0), discs.sqrt(a));
    case Sin: return discs.entire(a, std::sin(z), std::cosh(std::abs(a.imag) + a.radius));
    case Cos: return discs.entire(a, std::cos(z), std::cosh(std::abs(a.imag) + a.radius));
    case Sinh: return discs.entire(a, std::sinh(z), std::cosh(std::abs(a.value) + a.radius));
    case Cosh: return discs.entire(a, std::cosh(z), std::cosh(std::abs(a.value) + a.radius));
    case Tan:
    case Tanh: {
      const Bounds ratio = discs.divide(of_a(kind == Tan ? Sin : Sinh), of_a(kind == Tan ? Cos : Cosh));
      return disc(kind == Tan ? std::tan(z) : std::tanh(z), 2 * ratio.radius);
    }
    case Add: return discs.add(a, b);
    case Sub: return discs.add(a, disc(-center_of(b), b.radius));
    case Mul: return discs.multiply(a, b);
    case Div: return discs.divide(a, b);
    case Pow: {
      if (center_of(b) == 0.0) return disc(1, b.radius == 0 ? 0 : infinity);
      if (z == 0.0 && b.value > 0) return disc(0, a.radius == 0 && b.value > b.radius ? 0 : infinity);
      return discs.exp(discs.multiply(b, discs.log(a)));
    }
    case Eq: {
      const double slack = a.radius + b.radius;
      return truth(z == center_of(b), z != center_of(b) || slack != 0, !(std::abs(z - center_of(b)) > slack));
    }
    default: throw InternalError(std::string(name_of(kind)) + " has no meaning on complex numbers");
  }
}

}  // namespace fusescope::reference
