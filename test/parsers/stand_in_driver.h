#pragma once

/// Whether the worker has done what a real driver would punish, such as copying past the end of a buffer.
/// Asking clears it.
bool stand_in_driver_was_misused();
