#include <random>

#include "support/tiled_matmuls.h"
#include "workspace/desk.h"
#include "workspace/document/gallery.h"
#include "workspace/views/explain.h"

namespace fusescope {
namespace {

TEST(Diff, KeepsAsManyLinesAsAnyDiffCould) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same cases every time.
  for (int round = 0; round < 200; ++round) {
    std::array<std::string, 2> letters;
    std::array<std::string, 2> texts;
    for (size_t side = 0; side < 2; ++side) {
      for (auto count = random() % 10; count > 0; --count) {
        letters[side] += static_cast<char>('a' + random() % 3);
        texts[side] += cat(letters[side].back(), "\n");
      }
    }
    std::array<std::array<int, 11>, 11> common = {};
    for (size_t i = 0; i < letters[0].size(); ++i) {
      for (size_t j = 0; j < letters[1].size(); ++j) {
        common[i + 1][j + 1] =
            letters[0][i] == letters[1][j] ? common[i][j] + 1 : std::max(common[i][j + 1], common[i + 1][j]);
      }
    }
    std::array<std::string, 2> rebuilt;
    int same = 0;
    for (const DiffRow& line : diff_lines(texts[0], texts[1])) {
      if (line.change != Change::Added) rebuilt[0] += line.text;
      if (line.change != Change::Removed) rebuilt[1] += line.text;
      same += line.change == Change::Same ? 1 : 0;
    }
    ASSERT_EQ(rebuilt, letters);
    ASSERT_EQ(same, common[letters[0].size()][letters[1].size()]);
  }
}

TEST(Diff, IgnoresIndentationAndAddresses) {
  for (const DiffRow& line : diff_lines("a\n  /*0010*/ EXIT\n", "    a\n  /*0040*/ EXIT\n"))
    EXPECT_EQ(line.change, Change::Same);
}

class Views : public Desk {
 protected:
  /// Two chains that share nothing, so that whatever lights up for the one must not for the other.
  void open_two_chains() {
    type(
        {"size M = 6; size N = 100; input x f32[M, N]; input w f32[M, N]; a = sin(x); b = cos(w); output a; "
         "output b",
         "split a 1 32", "parallelize a 2 TIDx", "split b 0 4"});
  }
  [[nodiscard]] std::string lit(CodeKind kind) const {
    return join(now->highlight->lines[index_of(kind)], "\n",
                [&](int line) { return now->code_view(kind)->listing.line_text(line); });
  }
  [[nodiscard]] int line_with(CodeKind kind, std::string_view part) const {
    const Listing& listing = now->code_view(kind)->listing;
    for (int line = 1; line <= std::ssize(listing.lines); ++line) {
      if (listing.line_text(line).contains(part)) return line;
    }
    throw std::runtime_error(cat("no line has ", part, " in\n", listing.text));
  }
  [[nodiscard]] std::string explained(std::string_view line_part, SpanKind kind) const {
    const int line = line_with(CodeKind::Cuda, line_part);
    for (const Span& span : now->code_view(CodeKind::Cuda)->listing.lines[line - 1].spans) {
      if (span.kind != kind) continue;
      const Explanation found = explain(*now, CodeKind::Cuda, line, span.begin).value();
      return cat(found.title, "\n", join(found.lines, "\n"));
    }
    return "";
  }
};

TEST_F(Views, ATensorLightsItsLinesAndSteps) {
  open_two_chains();
  type("select tensor a");
  for (const CodeKind kind : {CodeKind::Loops, CodeKind::Cuda}) {
    EXPECT_THAT(lit(kind), HasSubstr("sin"));
    EXPECT_THAT(lit(kind), Not(HasSubstr("cos")));
  }
  EXPECT_THAT(now->highlight->nodes, ElementsAre(NodeId(1), NodeId(2)));
  type("select tensor w");
  EXPECT_THAT(lit(CodeKind::Cuda), HasSubstr("cos"));
  EXPECT_THAT(now->highlight->nodes, IsEmpty());
}

TEST_F(Views, AnAxisLightsItsLoopAndUses) {
  open_two_chains();
  type("select axis b 1");
  EXPECT_THAT(lit(CodeKind::Cuda), HasSubstr("< 4;"));
  EXPECT_THAT(lit(CodeKind::Cuda), HasSubstr("cos"));
  EXPECT_THAT(lit(CodeKind::Cuda), Not(HasSubstr("< N;")));
  EXPECT_THAT(now->highlight->nodes, ElementsAre(NodeId(3)));
  type("select loop b 1");
  EXPECT_THAT(lit(CodeKind::Cuda), HasSubstr("< N;"));
  EXPECT_THAT(lit(CodeKind::Cuda), Not(HasSubstr("sin")));
  type("select axis a M");
  EXPECT_TRUE(now->highlight->has(Origin{tensor("x"), AxisId(0)}));
  EXPECT_FALSE(now->highlight->has(Origin{tensor("x"), AxisId(1)}));
}

TEST_F(Views, AStepLightsWhatItChanged) {
  open_two_chains();
  type("select step 2");
  EXPECT_THAT(now->highlight->tensors, ElementsAre(tensor("a")));
  EXPECT_EQ(now->highlight->axes.size(), 1);
  EXPECT_THAT(lit(CodeKind::Loops), HasSubstr("[TIDx]"));
  EXPECT_THAT(lit(CodeKind::Cuda), HasSubstr("sin"));
  EXPECT_THAT(lit(CodeKind::Cuda), Not(HasSubstr("cos")));
}

TEST_F(Views, AnInstructionLeadsBackToItsTensor) {
  type({"input x f32[64]; a = exp2(x); b = rsqrt(x); output a; output b", "show sass"});
  type({cat("select line sass ", line_with(CodeKind::Sass, "MUFU.RSQ"))});
  EXPECT_THAT(now->highlight->tensors, ElementsAre(tensor("x"), tensor("b")));
  EXPECT_THAT(lit(CodeKind::Cuda), HasSubstr("rsqrt"));
  EXPECT_THAT(lit(CodeKind::Loops), HasSubstr("rsqrt"));
  EXPECT_THAT(lit(CodeKind::Sass), Not(HasSubstr("MUFU.EX2")));
  type("select tensor a");
  EXPECT_THAT(lit(CodeKind::Sass), HasSubstr("MUFU.EX2"));
  EXPECT_THAT(lit(CodeKind::Sass), Not(HasSubstr("MUFU.RSQ")));
}

TEST_F(Views, IndicesAndPredicatesSayWhereTheyCameFrom) {
  open_two_chains();
  const std::string index = explained("sin", SpanKind::Index);
  EXPECT_THAT(index, HasSubstr("with strides [N, 1]"));
  EXPECT_THAT(
      index,
      HasSubstr(
          "threadIdx.x counts N.i of a: the inner part of N, split by 32 in step 1; TIDx since step 2"));
  EXPECT_THAT(explained("< N) {", SpanKind::Predicate),
              HasSubstr("N need not be a multiple of 32, so the split of step 1"));
}

TEST_F(Views, AnEdgeIsNotMistakenForATail) {
  type({"size N = 100; input x f32[N]; y = shift(x, offsets=[1]); output y", "split y 0 32"});
  EXPECT_THAT(explained(">= 1) {", SpanKind::Predicate), HasSubstr("outside their operand: y = shift(x)"));
  EXPECT_THAT(explained(">= 1) {", SpanKind::Predicate), Not(HasSubstr("multiple")));
  type("specialize");
  EXPECT_THAT(explained("< 100) {", SpanKind::Predicate), HasSubstr("It keeps axis N of y below its extent"));
}

TEST_F(Views, AThreadAxisIsFollowedThroughNamedIndices) {
  type({"size M = 6; size N = 2048; input x f32[M, N]; e = exp(x); s = sum(e, axes=[1], keepdim=true)",
        "y = div(e, s); output y", "split y 1 4", "split y 1 64", "propagate y", "parallelize y 0 BIDx",
        "parallelize y 2 TIDx", "parallelize_like y", "parallelize y 3 vectorize", "inline_most",
        "select axis y 2"});
  EXPECT_THAT(lit(CodeKind::Cuda), HasSubstr("&y["));
  EXPECT_THAT(lit(CodeKind::Cuda), HasSubstr("x[")) << "the axes that are mapped to it count too";
  const std::string predicate = explained("< N) {", SpanKind::Predicate);
  EXPECT_THAT(predicate, HasSubstr("need not be a multiple of 64"));
  EXPECT_THAT(predicate, Not(HasSubstr("multiple of 4"))) << "whole vectors are required";
  type("select axis s 2");
  EXPECT_THAT(lit(CodeKind::Cuda), HasSubstr("block_sum("));
}

TEST_F(Views, ARepeatedStepGetsNoCreditForWhatItLeftAlone) {
  type({centre_rows, "parallelize y 0 BIDx", "parallelize_like y", "parallelize_like y",
        "parallelize e 0 BIDx", "select axis e 0"});
  EXPECT_THAT(now->highlight->nodes, ElementsAre(NodeId(2)));
  type("select axis e 1");
  EXPECT_THAT(now->highlight->nodes, IsEmpty());
}

TEST_F(Views, EveryStatementOfEverySampleIsExplainedAndLinked) {
  for (const Sample& sample : gallery()) {
    type({"sample " + sample.name});
    for (const auto& [kind, other] :
         {std::pair(CodeKind::Cuda, CodeKind::Loops), std::pair(CodeKind::Loops, CodeKind::Cuda)}) {
      const auto view = now->code[index_of(kind)];
      for (int number = 1; number <= std::ssize(view->listing.lines); ++number) {
        const SourceLine& line = view->listing.lines[number - 1];
        if (!line.is_head || line.kernel < 0) continue;
        SCOPED_TRACE(cat(sample.name, ": ", view->listing.line_text(number)));
        EXPECT_TRUE(explain(*now, kind, number, 0));
        for (const Span& span : line.spans)
          EXPECT_THAT(explain(*now, kind, number, span.begin)->lines, Not(IsEmpty()));
        workspace->post(select_command(*now, {.kind = Selection::Kind::Line, .view = kind, .line = number}));
        now = workspace->wait_idle();
        EXPECT_TRUE(now->highlight->has_line(kind, number));
        if (line.statement->as<ir::Store>() != nullptr) {
          EXPECT_THAT(lit(other), Not(IsEmpty()));
        }
      }
    }
    for (const NodeId node : now->timeline) workspace->post(command(Action::Select, "step", node.value));
    EXPECT_EQ(workspace->wait_idle()->failures, 0);
  }
}

TEST_F(Views, CodeIsComparedWithThePreviousStepOrPass) {
  type({centre_rows});
  EXPECT_THAT(now->code_view(CodeKind::Cuda)->diff, IsEmpty());
  type({"parallelize y 1 TIDx", "show ptx"});
  EXPECT_TRUE(now->code_view(CodeKind::Loops)->added[line_with(CodeKind::Loops, "[TIDx]") - 1]);
  EXPECT_FALSE(now->code_view(CodeKind::Loops)->added[line_with(CodeKind::Loops, "exp(") - 1]);
  EXPECT_EQ(now->code_view(CodeKind::Ptx)->diff_against, "the previous step");
  const std::vector<std::string> passes = now->analysis->passes;
  type({"show pass " + passes.at(1)});
  EXPECT_EQ(now->code_view(CodeKind::Pass)->diff_against, "pass " + passes[0]);
}

TEST_F(Views, SuggestionsAreLegalExactlyWhenTheyApply) {
  type({centre_rows, "suggest m 1"});
  const auto offered = now->suggestions;
  const auto merge = std::ranges::find(offered->steps, "merge m 0", &SuggestedStep::step);
  ASSERT_TRUE(merge->refusal);
  EXPECT_THAT(refused(merge->step), HasSubstr(merge->refusal->message));
  for (const SuggestedStep& each : offered->steps) {
    if (!each.refusal) type({each.step, "undo"});
  }
}

TEST_F(Views, OnlyTheTargetsInstructionsAreSuggested) {
  using testing::Contains;
  const auto offered = [&](const std::string& tensor) {
    type({"suggest " + tensor});
    std::vector<std::string> steps;
    for (const SuggestedStep& each : now->suggestions->steps) steps.push_back(each.step);
    return steps;
  };
  type({"new", "input a bf16[64, 64]", "input b bf16[64, 64]", "y = linear(a, b)", "output y"});
  EXPECT_THAT(offered("y"), testing::IsSupersetOf({"tensorize y mma 16 8 16", "tensorize y wgmma 64 64 16"}));
  EXPECT_THAT(offered("a"), Contains("cache_after a as a_tile via tma"));
  type({"arch sm_80"});
  EXPECT_THAT(offered("y"), testing::AllOf(Contains("tensorize y mma 16 8 16"),
                                           testing::Not(Contains(HasSubstr("wgmma")))));
  EXPECT_THAT(offered("a"), testing::Not(Contains(HasSubstr("tma"))));
}

TEST_F(Views, APipelinesLinesAreExplained) {
  type({"new", "size M = 256", "size N = 128", "size K = 320", "input a bf16[M, K]", "input b bf16[N, K]",
        "y = linear(a, b)", "output y"});
  for (const std::string& step : specialized_steps()) type({step});
  EXPECT_THAT(explained("if (ty < 1)", SpanKind::Predicate), HasSubstr("only loads"));
  EXPECT_THAT(explained("if (k_o >= 1)", SpanKind::Predicate),
              HasSubstr("releases the stage of the one before"));
  const Listing& cuda = now->code_view(CodeKind::Cuda)->listing;
  std::vector<std::string> titles;
  for (int line = 1; line <= std::ssize(cuda.lines); ++line) {
    if (cuda.lines[line - 1].is_head && cuda.line_text(line).contains("wait"))
      titles.push_back(explain(*now, CodeKind::Cuda, line, -1).value().title);
  }
  EXPECT_THAT(titles,
              testing::IsSupersetOf({"A wait for a stage to be full", "A wait for a stage to be empty",
                                     "A wait for the wgmmas", "A wait for the TMA stores"}));
}

TEST_F(Views, APreviewLeavesTheHistoryAlone) {
  type({centre_rows, "preview split y 1 8"});
  ASSERT_EQ(now->preview->tensors.size(), 1);
  EXPECT_TRUE(now->preview->tensors[0].axes.at(2).changed);
  EXPECT_EQ(now->history->size(), 1);
  type("split y 1 2");
  EXPECT_EQ(now->preview, nullptr);
}

TEST_F(Views, WhatDidNotChangeKeepsItsAddress) {
  type({centre_rows, "split y 1 8"});
  const auto before = now;
  EXPECT_EQ(workspace->wait_idle(), before);
  type("select tensor e");
  EXPECT_EQ(now->analysis, before->analysis);
  EXPECT_EQ(now->domain_graph, before->domain_graph);
  type("focus 1 x");
  EXPECT_THAT(now->fusion_graph->caption, HasSubstr("2 of 4 tensors, around x"));
}

}  // namespace
}  // namespace fusescope
