#include "tensor/npy.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "support/fusions.h"

namespace fusescope {
namespace {

using namespace std::string_view_literals;

std::string npy_bytes(std::string_view header, std::string_view data) {
  return cat("\x93NUMPY\1\0"sv, static_cast<char>(header.size()), '\0', header, data);
}

TEST(Npy, WritesTheHeaderThatNumpyDoes) {
  HostTensor tensor = HostTensor::zeros(DType::BF16, {1});
  tensor.set(0, 1.5);
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }";
  header.resize(117, ' ');
  EXPECT_EQ(to_npy(tensor), npy_bytes(header + "\n", "\0\0\xc0\x3f"sv));
}

TEST(Npy, EveryTypeKeepsItsValues) {
  for (const std::string_view name : dtype_names) {
    HostTensor tensor = HostTensor::zeros(*parse_dtype(name), {2, 3}, {1, 4});
    for (int64_t i = 0; i < 6; ++i) tensor.set(tensor.offset_of(i), i, -1);
    const HostTensor read = value_of(parse_npy(to_npy(tensor)));
    ASSERT_EQ(read.shape, tensor.shape);
    for (int64_t i = 0; i < 6; ++i) {
      EXPECT_EQ(read.real(i), tensor.real(tensor.offset_of(i))) << name;
      EXPECT_EQ(read.imag(i), tensor.imag(tensor.offset_of(i))) << name;
    }
  }
}

TEST(Npy, ReadsFortranOrderAndBigEndian) {
  const HostTensor tensor = value_of(parse_npy(
      npy_bytes("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }", "\0\1\xff\xfe\0\3\1\0"sv)));
  std::vector<int64_t> values(4);
  for (int64_t i = 0; i < 4; ++i) values[i] = tensor.integer(tensor.offset_of(i));
  EXPECT_THAT(values, testing::ElementsAre(1, 3, -2, 256));
}

TEST(Npy, SaysWhatIsWrong) {
  const auto message = [](std::string_view type, std::string_view shape) {
    const std::string header = cat("{'descr': '", type, "', 'fortran_order': False, 'shape': ", shape, "}");
    return parse_npy(npy_bytes(header, "abcd")).error().message;
  };
  EXPECT_EQ(message("<f4", "(2,)"), "the shape [2] needs 8 bytes of data, but the file has 4");
  EXPECT_EQ(message("<f4", "(4611686018427387904, 4)"), "the shape is impossibly large");
  EXPECT_THAT(message("|O", "()"), testing::HasSubstr("`|O` are not numbers"));
  EXPECT_THAT(parse_npy("PK\3\4").error().message, testing::HasSubstr(".npz"));
  const std::string whole = to_npy(HostTensor::zeros(DType::F32, {3}));
  for (size_t length = 0; length < whole.size(); ++length) EXPECT_FALSE(parse_npy(whole.substr(0, length)));
}

}  // namespace
}  // namespace fusescope
