#pragma once
#include <gtest/gtest.h>

#include "codegen/compile.h"
#include "codegen/print.h"
#include "kernel/verify.h"

namespace fusescope::sketch {

/// Fails the test unless the program verifies and compiles without a warning.
inline Compiled compiled(const ir::Program& program, const Target& target = default_target()) {
  const Result<void> valid = verify(program, true);
  if (!valid) throw std::runtime_error(to_string(valid.error()));
  const std::string text = print_cuda(program, target).listing.text;
  Result<Compiled> result = compile_cuda(text, target);
  if (!result) throw std::runtime_error(to_string(result.error()) + "\n" + text);
  EXPECT_FALSE(result->log.contains("warning")) << result->log;
  return std::move(*result);
}

}  // namespace fusescope::sketch
