// Values as the user writes them, in a file or in the console, before anything gives them a meaning.
#pragma once
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "algebra/expr.h"
#include "base/dtype.h"

namespace fusescope {

/// A number, a word (a name, a type or an expression of sizes), or a list of terms.
struct Term {
  using List = std::vector<Term>;
  std::variant<Number, std::string, List> value;

  [[nodiscard]] const Number* number() const { return std::get_if<Number>(&value); }
  [[nodiscard]] const std::string* word() const { return std::get_if<std::string>(&value); }
  [[nodiscard]] const List* list() const { return std::get_if<List>(&value); }
};

/// Infinities and NaN become the words `inf`, `-inf` and `nan`.
Term term_of(Number number);
Term term_of(std::string_view word);
Term term_of(const Expr& expr);
inline Term term_of(bool flag) { return term_of(Number(flag)); }
inline Term term_of(int integer) { return term_of(Number(int64_t{integer})); }
inline Term term_of(int64_t integer) { return term_of(Number(integer)); }
inline Term term_of(double real) { return term_of(Number(real)); }
inline Term term_of(const char* word) { return term_of(std::string_view(word)); }
inline Term term_of(DType type) { return term_of(name_of(type)); }
inline Term term_of(Term term) { return term; }

template <class T>
Term term_of(const std::pair<T, T>& pair) {
  return {Term::List{term_of(pair.first), term_of(pair.second)}};
}

template <class T>
Term term_of(const std::vector<T>& items) {
  Term::List list;
  list.reserve(items.size());
  for (const T& item : items) list.push_back(term_of(item));
  return {std::move(list)};
}

struct Field {
  std::string key;
  Term value;

  template <class T>
  Field(std::string_view field_key, const T& field_value) : key(field_key), value(term_of(field_value)) {}
};
using Fields = std::vector<Field>;

const Term* find_field(const Fields& fields, std::string_view key);

/// `true`, `3` or `3.0`: a real number always has a point or an exponent, so that it reads back as one.
std::string to_string(const Number& number);

}  // namespace fusescope
