// Whole files, with failures as diagnostics.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "base/diagnostic.h"

namespace fusescope {

Result<std::string> read_file(const std::string& path, int64_t max_bytes = int64_t{64} << 20);

/// Without a byte-order mark, and with a line feed for each CR or CRLF. Every reader of text starts with it.
std::string plain_text(std::string_view text);

/// Replaces the file in one step, so that a failure or a crash leaves the old contents whole.
/// Follows a symbolic link and keeps the file's permissions. Devices and pipes are written in place.
Result<void> write_file(const std::string& path, std::string_view contents);

/// Whether writing there would replace something, as it would not in a device or a pipe.
bool file_exists(const std::string& path);
/// Whether both name one regular file.
bool is_same_file(const std::string& one, const std::string& other);

}  // namespace fusescope
