// Whole files, with failures as diagnostics.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "base/diagnostic.h"

namespace fusescope {

Result<std::string> read_file(const std::string& path, int64_t max_bytes = int64_t{64} << 20);

std::string_view without_byte_order_mark(std::string_view text);

/// Replaces the file in one step, so that a failure or a crash leaves the old contents whole.
/// Follows a symbolic link and keeps the file's permissions. Devices and pipes are written in place.
Result<void> write_file(const std::string& path, std::string_view contents);

/// Whether both name one regular file.
bool is_same_file(const std::string& one, const std::string& other);

}  // namespace fusescope
