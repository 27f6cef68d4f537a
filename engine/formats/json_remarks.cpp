#include "formats/json_remarks.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

// As in fusion_file.cpp, with which a unity build joins this.
#define JSON_DIAGNOSTIC_POSITIONS 1
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/json_comments.h"

namespace fusescope {
namespace {

/// Where the values and comments of a JSON text stand.
class JsonOutline {
 public:
  struct Node {
    size_t parent = 0;
    size_t begin = 0;  ///< Of its key, if it has one.
    size_t end = 0;
    std::string_view key;     ///< As written; empty in a list.
    std::string_view scalar;  ///< As written; empty for a list or an object.
    std::string_view name;    ///< What tells an entry of a list from the others.
    uint64_t digest = 0;
  };
  struct Edge {
    size_t node = 0;
    bool is_end = false;
  };
  struct Comment {
    std::string_view text;
    Edge edge;
    bool trails = false;
  };

  std::vector<Node> nodes;  ///< Each before those within it. The first is the whole.
  std::vector<Comment> comments;

  explicit JsonOutline(std::string_view text) : text_(text) {
    while (at_ < text_.size()) read_token();
    for (Comment& below_all : std::span(comments).subspan(anchored_)) below_all.trails = true;
    std::unordered_map<uint64_t, uint64_t> namesakes;
    for (Node& node : nodes) {
      const uint64_t own = hash_mix(nodes[node.parent].digest, hash_text(word_of(node)));
      node.digest = hash_mix(own, namesakes[own]++);
    }
  }

  /// Its key in lower case, or its name, however either is escaped.
  static std::string word_of(const Node& node) {
    const std::string_view written = node.key.empty() ? node.name : node.key;
    if (written.empty()) return {};
    const auto value = nlohmann::json::parse(written, nullptr, false);
    if (value.is_number()) return cat(value.get<double>());
    if (!value.is_string()) return std::string(written);
    return node.key.empty() ? value.get<std::string>() : lower_case(value.get<std::string>());
  }

 private:
  void read_token() {
    const std::string_view rest = text_.substr(at_);
    const char first = rest.front();
    size_t length = 1;
    if (const size_t comment = comment_length(rest); comment > 0) {
      length = comment;
      add_comment(rest.substr(0, length));
    } else if (first == '\n') {
      on_last_line_ = false;
    } else if (first == '{' || first == '[') {
      begin_value();
    } else if (first == '}' || first == ']') {
      end_value(at_ + 1);
    } else if (!std::string_view(" \t,:").contains(first)) {
      length = first == '"' ? string_length(rest) : std::min(rest.find_first_of(" \t\n,]}/", 1), rest.size());
      read_scalar(rest.substr(0, length));
    }
    at_ += length;
  }

  void read_scalar(std::string_view token) {
    const bool is_key = !after_key_ && !open_.empty() && is_object_.back();
    begin_value();
    Node& node = nodes[open_.back()];
    if (is_key) {
      node.key = token;
      after_key_ = true;
      return;
    }
    node.scalar = node.name = token;
    name_entry(node);
    end_value(at_ + token.size());
  }

  /// The object that this scalar is the `id`, `name` or first `out` of takes it for its name.
  void name_entry(const Node& scalar) {
    const Node& member = scalar.key.empty() ? nodes[scalar.parent] : scalar;
    const std::string key = lower_case(member.key);
    std::string_view& name = nodes[member.parent].name;
    if (member.parent == 0) return;
    if (key == R"("id")" || (name.empty() && (key == R"("out")" || key == R"("name")"))) name = scalar.scalar;
  }

  void begin_value() {
    if (!std::exchange(after_key_, false)) {
      nodes.push_back({.parent = open_.empty() ? 0 : open_.back(), .begin = at_});
      open_.push_back(nodes.size() - 1);
      is_object_.push_back(false);
    }
    is_object_.back() = text_[at_] == '{';
    pass({open_.back(), false});
  }

  void end_value(size_t end) {
    if (open_.empty()) return;
    nodes[open_.back()].end = end;
    pass({open_.back(), true});
    open_.pop_back();
    is_object_.pop_back();
  }

  /// A comment on a line of its own belongs to what follows it.
  void pass(Edge edge) {
    for (; anchored_ < comments.size(); ++anchored_) comments[anchored_].edge = edge;
    last_ = edge;
    on_last_line_ = true;
  }

  void add_comment(std::string_view text) {
    comments.push_back({text, last_, on_last_line_});
    if (on_last_line_) anchored_ = comments.size();
  }

  std::string_view text_;
  size_t at_ = 0;
  std::vector<size_t> open_;
  std::vector<bool> is_object_;  ///< Of each that is open.
  bool after_key_ = false;
  Edge last_;
  bool on_last_line_ = false;
  size_t anchored_ = 0;  ///< How many comments know their value.
};

/// How the library spells a number that it holds as a double; empty for anything else.
std::string float_spelling(std::string_view scalar) {
  if (scalar.empty() || scalar.front() == '"') return {};
  const auto value = nlohmann::json::parse(scalar, nullptr, false);
  return value.is_number_float() ? value.dump() : "";
}

JsonRemarks::Comment remark_of(const JsonOutline& outline, const JsonOutline::Comment& comment) {
  JsonRemarks::Comment remark{
      .text = std::string(comment.text), .at_end = comment.edge.is_end, .trails = comment.trails};
  for (size_t at = comment.edge.node;; at = outline.nodes[at].parent) {
    const JsonOutline::Node& node = outline.nodes[at];
    remark.path.push_back(node.digest);
    if (at == 0) return remark;
    constexpr size_t longest = 200;
    const std::string_view word = node.key.empty() ? node.name : node.key;
    if (!word.empty() && word.size() <= longest) remark.subject.insert(0, cat(' ', word));
  }
}

/// The comments of one line.
struct LineRemarks {
  std::vector<std::string> above;
  std::vector<std::string> after;
};

std::string with_comments(std::string_view json, const std::map<size_t, LineRemarks>& by_line) {
  std::string text;
  size_t number = 0;
  for (const std::string_view line : lines_of(json)) {
    const auto found = by_line.find(number++);
    if (found == by_line.end()) {
      text += cat(line, '\n');
      continue;
    }
    const std::string_view indent = line.substr(0, line.find_first_not_of(" \t"));
    const bool closes = std::string_view("]}").contains(line[indent.size()]);
    for (const std::string& comment : found->second.above)
      text += cat(indent, closes ? "  " : "", comment, '\n');
    text += line;
    bool is_line_ended = false;
    for (const std::string& comment : found->second.after) {
      text += cat(is_line_ended ? cat('\n', indent) : " ", comment);
      is_line_ended = comment.starts_with("//");
    }
    text += '\n';
  }
  return text;
}

}  // namespace

void JsonRemarks::include(const JsonRemarks& other) {
  std::set<std::string> known;
  for (const Comment& comment : comments) known.insert(comment.text);
  for (const Comment& comment : other.comments) {
    if (!known.contains(comment.text)) comments.push_back(comment);
  }
  numbers.insert(other.numbers.begin(), other.numbers.end());
}

JsonRemarks remarks_in(std::string_view json, std::span<const std::string> own) {
  const std::string text = plain_text(json);
  const JsonOutline outline(text);
  JsonRemarks remarks;
  if (outline.nodes.empty()) return remarks;
  for (const JsonOutline::Comment& comment : outline.comments)
    remarks.comments.push_back(remark_of(outline, comment));
  bool is_own = false;
  for (const JsonOutline::Node& node : outline.nodes) {
    if (node.parent == 0) is_own = std::ranges::contains(own, JsonOutline::word_of(node));
    const std::string spelling = is_own ? "" : float_spelling(node.scalar);
    if (!spelling.empty() && spelling != node.scalar) remarks.numbers.emplace(node.digest, node.scalar);
  }
  return remarks;
}

std::string with_remarks(std::string json, const JsonRemarks& remarks) {
  if (remarks.comments.empty() && remarks.numbers.empty()) return json;
  const JsonOutline outline(json);
  std::unordered_map<uint64_t, const JsonOutline::Node*> nodes;
  std::string spelled;
  size_t copied = 0;
  for (const JsonOutline::Node& node : outline.nodes) {
    nodes.emplace(node.digest, &node);
    const auto number = remarks.numbers.find(node.digest);
    if (number == remarks.numbers.end() || float_spelling(number->second) != node.scalar) continue;
    spelled +=
        cat(std::string_view(json).substr(copied, node.end - node.scalar.size() - copied), number->second);
    copied = node.end;
  }
  spelled += std::string_view(json).substr(copied);

  std::vector<size_t> line_ends;
  for (size_t at = 0; (at = json.find('\n', at)) != std::string::npos; ++at) line_ends.push_back(at);
  std::map<size_t, LineRemarks> by_line;
  std::set<uint64_t> gone;
  for (const JsonRemarks::Comment& comment : remarks.comments) {
    const auto nearest = std::ranges::find_if(comment.path, [&](uint64_t at) { return nodes.contains(at); });
    const JsonOutline::Node& node = *nodes.at(*nearest);
    const bool is_in_place = nearest == comment.path.begin();
    const size_t at = is_in_place && comment.at_end ? node.end - 1 : node.begin;
    LineRemarks& line = by_line[std::ranges::lower_bound(line_ends, at) - line_ends.begin()];
    if (!is_in_place && gone.insert(comment.path.front()).second)
      line.above.push_back(cat("// About", comment.subject, ", which is no longer here:"));
    (is_in_place && comment.trails ? line.after : line.above).push_back(comment.text);
  }
  return with_comments(spelled, by_line);
}

}  // namespace fusescope
