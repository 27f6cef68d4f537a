// Typed indices into the vectors that hold the engine's nodes.
#pragma once
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace fusescope {

template <class Tag>
struct Id {
  int32_t value = -1;

  constexpr Id() = default;
  constexpr explicit Id(std::integral auto index) : value(static_cast<int32_t>(index)) {}
  [[nodiscard]] constexpr size_t index() const { return static_cast<size_t>(value); }
  constexpr explicit operator bool() const { return value >= 0; }
  auto operator<=>(const Id&) const = default;
};

/// A vector that is indexed by one kind of id.
template <class IdType, class T>
struct Table : std::vector<T> {
  using std::vector<T>::vector;

  decltype(auto) operator[](IdType id) { return std::vector<T>::operator[](id.index()); }
  decltype(auto) operator[](IdType id) const { return std::vector<T>::operator[](id.index()); }
  IdType add(T item) {
    this->push_back(std::move(item));
    return IdType(this->size() - 1);
  }

  struct IdRange {
    struct Iterator {
      int32_t at;
      IdType operator*() const { return IdType(at); }
      void operator++() { ++at; }
      bool operator==(const Iterator&) const = default;
    };
    int32_t count;
    [[nodiscard]] Iterator begin() const { return {0}; }
    [[nodiscard]] Iterator end() const { return {count}; }
  };
  [[nodiscard]] IdRange ids() const { return {static_cast<int32_t>(this->size())}; }
};

/// A fusion's tensors keep their ids in its schedules; tensors made by steps come after them.
using TensorId = Id<struct TensorTag>;
using OpId = Id<struct OpTag>;
/// An axis within one tensor's domain.
using AxisId = Id<struct AxisTag>;

/// Where a node came from. Every part is optional.
struct Origin {
  TensorId tensor;
  AxisId axis;            ///< In the domain of the stage that computes `tensor`.
  int step = -1;          ///< Position in the schedule's steps; -1 when the fusion itself asks for it.
  std::string_view pass;  ///< A name from the pass table, which outlives every node.

  bool operator==(const Origin&) const = default;
};

}  // namespace fusescope
