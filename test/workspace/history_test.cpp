#include "workspace/desk.h"

namespace fusescope {
namespace {

using HistoryTree = Desk;

TEST_F(HistoryTree, AStepAfterAnUndoStartsABranch) {
  type({centre_rows, "split y 1 4", "parallelize y 1 TIDx", "undo", "parallelize y 2 TIDx"});
  EXPECT_THAT(steps(), ElementsAre("split y 1 4", "parallelize y 2 TIDx"));
  EXPECT_EQ(row(2).parent, row(3).parent);
  EXPECT_EQ(row(2).indent, 1);
  EXPECT_FALSE(row(2).on_path);

  type({"goto 2", "goto start"});
  EXPECT_THAT(now->timeline, ElementsAre(NodeId(0), NodeId(1), NodeId(2)));
  EXPECT_TRUE(row(2).ahead);
  type({"redo", "parallelize  y 2   TIDx"});
  EXPECT_EQ(now->current, NodeId(3));
  EXPECT_EQ(now->history->size(), 4);
}

TEST_F(HistoryTree, ARefusedStepChangesNothing) {
  type({centre_rows, "split y 1 4"});
  const auto before = now;
  EXPECT_THAT(refused("split y 9 4"), HasSubstr("9"));
  EXPECT_EQ(now->history, before->history);
  EXPECT_EQ(now->analysis, before->analysis);
  type("undo");
  EXPECT_EQ(now->refusal, nullptr);
}

TEST_F(HistoryTree, DeletingAStepMarksThoseThatNeededIt) {
  type({centre_rows, "split y 1 4", "parallelize y 2 TIDx", "parallelize y 0 BIDx", "delete_step 1"});
  EXPECT_NE(row(2).refusal, nullptr);
  EXPECT_THAT(steps(), ElementsAre("parallelize y 0 BIDx"));
  EXPECT_THAT(last_words(), HasSubstr("1 step no longer applies"));
  type("undo");
  EXPECT_EQ(steps().size(), 3);
  EXPECT_EQ(row(2).refusal, nullptr);
  type("redo");
  EXPECT_EQ(now->row(NodeId(1)), nullptr);
}

TEST_F(HistoryTree, EditingAStepReplaysTheRest) {
  type({centre_rows, "split y 1 4", "parallelize y 2 TIDx", "edit_step 1 split y 1 32"});
  EXPECT_EQ(now->analysis->tensors.back().axes[2].value, 32);
  EXPECT_EQ(now->analysis->tensors.back().axes[2].loop.parallel, Parallel::TIDx);
  refused("edit_step 1 split y 1 0");
  EXPECT_EQ(row(1).step, "split y 1 32");
}

TEST_F(HistoryTree, UndoingAPruneKeepsWhatWasAddedSince) {
  type({centre_rows, "split y 1 4", "split y 1 2", "prune 1", "fold e", "undo", "undo"});
  EXPECT_EQ(now->current, NodeId(2));
  EXPECT_EQ(row(3).step, "fold e");
}

TEST_F(HistoryTree, UndoTakesBackTheLastEditWhereverOneStands) {
  type({centre_rows, "split y 1 4", "split y 1 2", "fold e", "prune 3", "goto 1", "undo"});
  EXPECT_EQ(last_words(), "Undid `prune 3`.");
  EXPECT_EQ(row(3).step, "fold e");
  EXPECT_EQ(now->current, NodeId(1));
  type({"goto 0", "redo"});
  EXPECT_EQ(now->row(NodeId(3)), nullptr);
  EXPECT_EQ(now->current, NodeId(0));
}

TEST_F(HistoryTree, StepsAndEditsAreUndoneAndRedoneInTheirOrder) {
  type({centre_rows, "split y 1 4", "note 1 first", "split y 1 2", "undo"});
  EXPECT_THAT(last_words(), HasSubstr("Undid step 2, `split y 1 2`"));
  EXPECT_EQ(row(1).note, "first");
  type({"undo", "undo", "redo"});
  EXPECT_EQ(now->current, NodeId(1));
  EXPECT_EQ(row(1).note, "");
  type({"redo", "redo"});
  EXPECT_EQ(now->current, NodeId(2));
  EXPECT_EQ(row(1).note, "first");
  type({"goto 1", "name 1 four", "split y 1 2", "undo"});
  EXPECT_EQ(row(1).name, "four") << "the step was taken again after the name";
  type("undo");
  EXPECT_EQ(row(1).name, "");
}

TEST_F(HistoryTree, MessagesCallAStepByItsNumberInTheHistory) {
  type({centre_rows, "cut e", "undo", "split y 1 4", "cut e", "select step 3"});
  EXPECT_EQ(now->highlight->description, "step 3, cut e");
  EXPECT_THAT(refused("inline e 1"), HasSubstr("(step 3)"));
  type({"prune 3", "cut e"});
  EXPECT_THAT(now->code_view(CodeKind::Loops)->listing.text, HasSubstr("step 4 asks for it"));
}

TEST_F(HistoryTree, NamesAreUniqueAndNoNumbers) {
  type({centre_rows, "split y 1 4", "name 1 four wide", "goto start", "goto \"four wide\""});
  EXPECT_EQ(now->current, NodeId(1));
  EXPECT_THAT(refused("name 0 four wide"), HasSubstr("already names one"));
  EXPECT_THAT(refused("name 0 7"), HasSubstr("number"));
}

TEST_F(HistoryTree, ComparesTwoNodesAndFollowsEdits) {
  type({centre_rows, "split y 1 4", "undo", "split y 1 8", "compare 1 2"});
  const auto changed = [&](Change change) {
    std::string text;
    for (const DiffRow& line : now->comparison->steps) text += line.change == change ? line.text : "";
    return text;
  };
  EXPECT_EQ(changed(Change::Removed), "split y 1 4");
  EXPECT_EQ(changed(Change::Added), "split y 1 8");
  type("edit_step 1 split y 1 2");
  EXPECT_EQ(changed(Change::Removed), "split y 1 2");
  type("prune 1");
  EXPECT_EQ(now->comparison, nullptr);
}

using FusionEditing = Desk;

TEST_F(FusionEditing, BuildsFromNothing) {
  type({"size N = 8", "input x f32[N]", "y = exp(x)"});
  EXPECT_THAT(to_string(now->analysis->problems.at(0)), HasSubstr("output y"));
  type("output y");
  EXPECT_THAT(now->analysis->problems, IsEmpty());
  EXPECT_THAT(now->code_view(CodeKind::Cuda)->listing.text, HasSubstr("expf("));
  EXPECT_EQ(now->analysis->bytes, 64);
  EXPECT_EQ(now->analysis->flops, 8);
  EXPECT_EQ(now->outline->back().line, "output y");
}

TEST_F(FusionEditing, StepsAreMarkedAndComeBack) {
  type({"input x f32[4, 8]; y = exp(x); output y", "split y 1 2", "redefine 1 input x f32[4]"});
  EXPECT_NE(row(1).refusal, nullptr);
  type("input x f32[4, 6]");
  EXPECT_THAT(steps(), ElementsAre("split y 1 2"));
}

TEST_F(FusionEditing, StepsAndTheSelectionSurviveEdits) {
  type({centre_rows, "split e 1 4", "select axis y 1", "input w f32[N]"});
  EXPECT_EQ(now->selection.tensor, tensor("y"));
  EXPECT_EQ(now->selection.kind, Selection::Kind::Axis);
  type("rename e powers");
  EXPECT_THAT(steps(), ElementsAre("split powers 1 4"));
  type("undo");
  EXPECT_THAT(steps(), ElementsAre("split e 1 4"));
}

TEST_F(FusionEditing, SizesAndTensorsAreRenamedByEditingTheirRows) {
  type({"size N = 8; size NN = 2; input x f32[NN, 2 * N]; e = mul(x, N); y = neg(e); output y",
        "specialize N", "split e 1 2", "redefine 1 size K = 4", "redefine 4 f = add(x, K)"});
  EXPECT_THAT(steps(), ElementsAre("specialize K", "split f 1 2"));
  EXPECT_EQ(now->analysis->tensors[0].axes[1].value, 8);
  EXPECT_EQ((*now->outline)[4].line, "y = neg(f)");
  type("rename NN rows");
  EXPECT_THAT((*now->outline)[2].line, HasSubstr("[rows, "));
  EXPECT_THAT(refused("rename K rows"), HasSubstr("already a size"));
}

TEST_F(FusionEditing, AxesFollowARenamedSizeButNotATensor) {
  type({centre_rows, "split y N 4", "split y N.o 2 as e f", "reorder y e M f N.i", "rename N K",
        "rename e powers"});
  EXPECT_THAT(steps(), ElementsAre("split y K 4", "split y K.o 2 as e f", "reorder y e M f K.i"));
}

TEST_F(FusionEditing, AKnobChangesWhereItIsDeclared) {
  type({centre_rows, "knob tile 8", "split y N tile/2", "knob tile 32"});
  EXPECT_THAT(steps(), ElementsAre("knob tile 32", "split y N tile/2"));
  EXPECT_EQ(now->analysis->tensors.back().axes.back().value, 16);
  for (const char* line : {"set_knob tile 5", "knob tile 5", "edit_step 1 knob tile 5"}) {
    EXPECT_THAT(refused(line), testing::AllOf(HasSubstr("breaks step 2, `split y N tile/2`"),
                                              HasSubstr("2 does not divide 5")));
    EXPECT_THAT(steps(), ElementsAre("knob tile 32", "split y N tile/2"));
    EXPECT_EQ(row(2).refusal, nullptr);
  }
  type("undo");
  EXPECT_THAT(steps(), ElementsAre("knob tile 8", "split y N tile/2"));
  EXPECT_THAT(refused("set_knob tle 4"), HasSubstr("did you mean `tile`"));
}

TEST_F(FusionEditing, CommonSlipsAreToldTheirRemedy) {
  refused("input x f32[M, N]");
  type({now->refusal->fixes.at(0).step});
  EXPECT_EQ(now->outline->back().line, "input x f32[M, N]");
  type("z = mul(x, min(M, N))");
}

TEST_F(FusionEditing, ABadEditLosesNothing) {
  type(centre_rows);
  const auto before = now->fusion;
  EXPECT_THAT(refused("z = expp(x)"), HasSubstr("did you mean"));
  EXPECT_THAT(refused("undefine 3"), HasSubstr("e = exp(x)"));
  refused("resize N -1");
  EXPECT_EQ(now->fusion, before);
}

}  // namespace
}  // namespace fusescope
