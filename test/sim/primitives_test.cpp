// The corners of kernel/value.h.
#include <cmath>
#include <limits>

#include "kernel/primitive_table.h"
#include "sim/rig.h"

namespace fusescope::sketch {
namespace {

class Primitives : public Rig {
 protected:
  static constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  static constexpr int64_t lowest_i32 = std::numeric_limits<int32_t>::min();

  const HostTensor& result(const Value& value) {
    program = {};
    const BufferId y = output("y", value->type, 1);
    kernel(1, 1, {store(y, 0, value)});
    EXPECT_EQ(outcome(), "ok");
    return contents(y);
  }
  int64_t integer(Primitive primitive, DType type, int64_t a, int64_t b) {
    return result(compute(primitive, {constant(a, type), constant(b, type)})).integer(0);
  }
  double real(Primitive primitive, double a, double b) {
    return result(compute(primitive, {f32(a), f32(b)})).real(0);
  }
};

TEST_F(Primitives, IntegersNeverTrap) {
  EXPECT_EQ(integer(Primitive::Div, DType::I32, -7, 2), -3);
  EXPECT_EQ(integer(Primitive::Div, DType::I32, 7, 0), 0);
  EXPECT_EQ(integer(Primitive::Div, DType::I32, lowest_i32, -1), lowest_i32);
  EXPECT_EQ(integer(Primitive::Div, DType::I8, -128, -1), -128);
  EXPECT_EQ(integer(Primitive::Fmod, DType::I32, lowest_i32, -1), 0);
  EXPECT_EQ(integer(Primitive::Fmod, DType::I64, -7, 3), -1);
  EXPECT_EQ(integer(Primitive::Remainder, DType::I64, -7, 3), 2);
  EXPECT_EQ(integer(Primitive::Add, DType::U8, 200, 100), 44);
  EXPECT_EQ(integer(Primitive::Pow, DType::I32, -1, -3), -1);
  EXPECT_EQ(integer(Primitive::Pow, DType::I32, 2, -1), 0);
  EXPECT_EQ(integer(Primitive::Pow, DType::I32, 3, 5), 243);
  EXPECT_EQ(integer(Primitive::ShiftLeft, DType::I32, 1, 32), 0);
  EXPECT_EQ(integer(Primitive::ShiftLeft, DType::I32, 1, 31), lowest_i32);
  EXPECT_EQ(integer(Primitive::ShiftRight, DType::I8, -100, 9), -1);
  EXPECT_EQ(integer(Primitive::ShiftRight, DType::U8, 200, 200), 0);
  EXPECT_EQ(integer(Primitive::Lt, DType::U8, 1, 200), 1);
  EXPECT_EQ(result(compute(Primitive::Not, {constant(true, DType::Bool)})).integer(0), 0);
}

TEST_F(Primitives, FloatsKeepNanAndSigns) {
  for (const Primitive extreme : {Primitive::Max, Primitive::Min}) {
    EXPECT_TRUE(std::isnan(real(extreme, nan, 1)));
    EXPECT_TRUE(std::isnan(real(extreme, 1, nan)));
  }
  EXPECT_FALSE(std::signbit(real(Primitive::Max, -0.0, 0.0)));
  EXPECT_EQ(real(Primitive::Remainder, -7, 3), 2);
  EXPECT_EQ(result(compute(Primitive::Round, {f32(2.5)})).real(0), 2);
}

TEST_F(Primitives, CastsSaturateAndRound) {
  EXPECT_EQ(result(cast(f32(1e20), DType::I32)).integer(0), -lowest_i32 - 1);
  EXPECT_EQ(result(cast(f32(-1e20), DType::I32)).integer(0), lowest_i32);
  EXPECT_EQ(result(cast(f32(nan), DType::I64)).integer(0), 0);
  EXPECT_EQ(result(cast(f32(300.7), DType::U8)).integer(0), 44);
  EXPECT_EQ(result(cast(f32(0.25), DType::Bool)).integer(0), 1);
  EXPECT_EQ(result(cast(i32(257), DType::BF16)).real(0), 256);
  EXPECT_EQ(result(cast(f32(1e6), DType::F8E4M3)).real(0), 448);
  EXPECT_EQ(result(bitcast(f32(1), DType::I32)).integer(0), 0x3f800000);
}

TEST_F(Primitives, EveryCastKeepsOne) {
  for (const DType from : dtype_table.keys()) {
    for (const DType to : dtype_table.keys()) {
      EXPECT_EQ(result(cast(constant(1.0, from), to)).real(0), 1) << name_of(from) << " to " << name_of(to);
    }
  }
}

TEST_F(Primitives, AllThatTheVerifierAcceptsRuns) {
  for (const PrimitiveSpec& spec : primitive_table()) {
    // These have operands of several types, and tests of their own.
    if (spec.gives == PrimitiveSpec::Gives::Stated || spec.primitive == Primitive::Select ||
        joins_lanes(spec.primitive))
      continue;
    for (const DType type : dtype_table.keys()) {
      if (!spec.takes(type)) continue;
      SCOPED_TRACE(std::string(spec.name) + " of " + std::string(name_of(type)));
      result(compute(spec.primitive, std::vector(spec.operands, constant(1.0, type))));
    }
  }
}

}  // namespace
}  // namespace fusescope::sketch
