// How a loop runs, and where a buffer lives.
#pragma once
#include <array>
#include <cstdint>
#include <string_view>

namespace fusescope {

enum class Parallel : uint8_t {
  BIDx,
  BIDy,
  BIDz,
  TIDx,
  TIDy,
  TIDz,
  Serial,
  Unroll,
  Unswitch,
  Vectorize,
  MisalignedVectorize,
};

inline constexpr std::array<std::string_view, 11> parallel_names = {"BIDx",
                                                                    "BIDy",
                                                                    "BIDz",
                                                                    "TIDx",
                                                                    "TIDy",
                                                                    "TIDz",
                                                                    "serial",
                                                                    "unroll",
                                                                    "unswitch",
                                                                    "vectorize",
                                                                    "misaligned_vectorize"};

/// The types that have a launch size. Their enumerators index arrays of six.
inline constexpr std::array<Parallel, 6> launch_dimensions = {Parallel::BIDx, Parallel::BIDy, Parallel::BIDz,
                                                              Parallel::TIDx, Parallel::TIDy, Parallel::TIDz};
inline constexpr std::array<std::string_view, 6> launch_index_names = {
    "blockIdx.x", "blockIdx.y", "blockIdx.z", "threadIdx.x", "threadIdx.y", "threadIdx.z"};
inline constexpr std::array<std::string_view, 6> launch_size_names = {
    "gridDim.x", "gridDim.y", "gridDim.z", "blockDim.x", "blockDim.y", "blockDim.z"};

constexpr size_t index_of(Parallel type) { return static_cast<size_t>(type); }
constexpr std::string_view name_of(Parallel type) { return parallel_names[index_of(type)]; }
constexpr bool is_block(Parallel type) { return type <= Parallel::BIDz; }
constexpr bool is_thread(Parallel type) { return type >= Parallel::TIDx && type <= Parallel::TIDz; }
constexpr bool is_launched(Parallel type) { return type <= Parallel::TIDz; }
constexpr bool is_vector(Parallel type) { return type >= Parallel::Vectorize; }

enum class Memory : uint8_t { Auto, Local, Shared, Global };

inline constexpr std::array<std::string_view, 4> memory_names = {"auto", "local", "shared", "global"};
constexpr std::string_view name_of(Memory memory) { return memory_names[static_cast<size_t>(memory)]; }

inline constexpr int warp_size = 32;

}  // namespace fusescope
