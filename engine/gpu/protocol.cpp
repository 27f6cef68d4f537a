#include "gpu/protocol.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/archive.h"
#include "base/enum_table.h"
#include "target/target.h"

namespace fusescope::gpu {
namespace {

using archive::Reader;
using archive::transfer;
using archive::Writer;

template <size_t Kind = 0>
std::optional<Message> empty_message(size_t kind) {
  if constexpr (Kind < std::variant_size_v<Message>) {
    return kind == Kind ? Message(std::in_place_index<Kind>) : empty_message<Kind + 1>(kind);
  } else {
    return std::nullopt;
  }
}

bool within(int64_t value, int64_t least, int most_bits) {
  return value >= least && value <= int64_t{1} << most_bits;
}

/// Not negative, and no NaN or infinity.
bool is_duration(double value) { return value >= 0 && value < 1e15; }

bool is_sound(const Card& card) {
  return within(card.capability, 1, 12) && within(card.multiprocessors, 1, 16) &&
         within(card.threads_per_multiprocessor, 32, 14) && within(card.blocks_per_multiprocessor, 1, 10) &&
         within(card.shared_per_block, 1, 30) && within(card.shared_per_multiprocessor, 1, 30) &&
         within(card.memory_bytes, 0, 56) && within(card.l2_bytes, 0, 40) &&
         card.peak_bytes_per_second >= 0 && card.peak_flops >= 0 && within(card.driver_version, 0, 30) &&
         within(card.cluster_blocks, 0, 3);
}

/// The wire can carry any byte.
template <class Enum>
bool is_named(Enum value) {
  return std::to_underlying(value) < enumerator_count<Enum>();
}

bool is_sound(const Job& job) {
  const auto has_size = [](const JobBuffer& buffer) { return buffer.bytes >= 0; };
  const auto fits = [&](const Launch& launch) {
    return launch.image < job.images.size() &&
           std::ranges::equal(launch.shape, Target().max_launch, std::less_equal());
  };
  return std::ranges::all_of(job.buffers, has_size) && std::ranges::all_of(job.launches, fits) &&
         is_duration(job.timing_seconds) && is_named(job.uploads);
}

bool is_sound(const Timed& timed) {
  const auto usable = [](const std::vector<double>& samples) {
    return !samples.empty() && std::ranges::all_of(samples, is_duration);
  };
  return usable(timed.whole) && std::ranges::all_of(timed.launches, usable);
}

bool is_sound(const WorkerFailure& failure) {
  return is_named(failure.trouble) && (failure.card.capability == 0 || is_sound(failure.card));
}
bool is_sound(Stage stage) { return is_named(stage); }
bool is_sound(const Repeated& repeated) { return repeated.differing_buffer >= -1; }

}  // namespace

std::string encode(Message message) {
  Writer body{.text = std::string(1, static_cast<char>(message.index()))};
  std::visit([&](auto& content) { transfer(body, content); }, message);
  Writer framed;
  transfer(framed, body.text);
  return std::move(framed.text);
}

std::optional<Message> decode(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  std::optional<Message> message = empty_message(static_cast<uint8_t>(bytes.front()));
  if (!message) return std::nullopt;
  Reader reader{.rest = bytes.substr(1)};
  std::visit([&](auto& content) { transfer(reader, content); }, *message);
  if (!reader.good || !reader.rest.empty()) return std::nullopt;
  if (!std::visit([](const auto& content) { return is_sound(content); }, *message)) return std::nullopt;
  return message;
}

}  // namespace fusescope::gpu
