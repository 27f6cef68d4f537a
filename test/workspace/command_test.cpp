#include <random>

#include "schedule/step.h"
#include "workspace/commands/completion.h"
#include "workspace/desk.h"

namespace fusescope {
namespace {

TEST(Commands, ReadBackAsTheyAreSpelled) {
  for (const Command& given :
       {command(Action::Step, "split y 1 8"), command(Action::Define, "run = exp(x)"),
        command(Action::Goto, "my best"), command(Action::NameNode, 3, "two \"words\"\nand a line"),
        command(Action::Save, "a folder/x.json"), command(Action::Save, " padded "),
        command(Action::Select, "tensor", "="), command(Action::EditStep, 2, "split \"a b\" 0 4"),
        command(Action::Sweep, "N", 1, 2, 3), command(Action::Undo)}) {
    const Result<Command> read = parse_command(to_string(given));
    ASSERT_TRUE(read) << to_string(given);
    EXPECT_EQ(*read, given) << to_string(given);
  }
}

TEST(Commands, AreListedInOrderAndHideNoStep) {
  for (const CommandSpec& spec : command_table()) EXPECT_EQ(&spec_of(spec.action), &spec);
  for (const StepSpec& step : step_table()) EXPECT_EQ(find_command(step.name), nullptr) << step.name;
}

TEST(Commands, SayWhatIsWrongWithALine) {
  const auto message = [](const char* line) { return parse_command(line).error().message; };
  EXPECT_THAT(message("spilt y 0 2"), HasSubstr("did you mean `split`"));
  EXPECT_THAT(message("goto"), HasSubstr("write `goto NODE`"));
  EXPECT_THAT(message("resize N many"), HasSubstr("`many` is not a whole number"));
  EXPECT_THAT(message("mapping exacr"), HasSubstr("did you mean `exact`"));
  EXPECT_THAT(message("undo 2"), HasSubstr("one word too many"));
}

using Console = Desk;

TEST_F(Console, CompletesCommandsStepsAndDefinitions) {
  type({centre_rows, "split y 1 4", "name 1 tiled"});
  const auto words = [&](const char* line) { return complete_line(*now, line).words; };
  EXPECT_THAT(words("parall"), ElementsAre("parallelize", "parallelize_like"));
  EXPECT_THAT(words("parallelize y 1 TID"), ElementsAre("TIDx", "TIDy", "TIDz"));
  EXPECT_THAT(words("goto t"), ElementsAre("tiled"));
  EXPECT_THAT(words("resize "), ElementsAre("M", "N"));
  EXPECT_THAT(words("edit_step 1 spl"), ElementsAre("split"));
  EXPECT_EQ(complete_line(*now, "edit_step 1 spl").start, 12);
  EXPECT_THAT(words("z = rsq"), Contains(HasSubstr("rsqrt")));
  EXPECT_THAT(complete_line(*now, "z = sum(").usage, HasSubstr("axes="));
  EXPECT_THAT(complete_line(*now, "open " + path("conf")).words, ElementsAre(path("config/")));
}

TEST_F(Console, PaletteOffersAnOpThatCanBeApplied) {
  type(centre_rows);
  const PaletteEntry best = search_palette(*now, "tanh").front();
  EXPECT_EQ(best.line, "y2 = tanh(y)");
  type({best.line});
  EXPECT_TRUE(tensor("y2"));
  EXPECT_EQ(search_palette(*now, "undo").front().shortcut, "Ctrl+Z");
  EXPECT_THAT(search_palette(*now, "no such thing at all"), IsEmpty());
}

TEST_F(Console, HelpReadsTheTables) {
  type("help split");
  EXPECT_THAT(last_words(), HasSubstr("split T AXIS FACTOR"));
  EXPECT_THAT(refused("help splot"), HasSubstr("did you mean `split`"));
}

TEST_F(Console, RemembersSettingsBetweenSessions) {
  type({"theme light", "set layout 0.3 0.7"});
  restart();
  EXPECT_EQ(now->settings->theme, Theme::Light);
  EXPECT_EQ(now->settings->values.at("layout"), "0.3 0.7");
  EXPECT_THAT(now->settings->console_history, ElementsAre("theme light", "set layout 0.3 0.7"));
}

TEST_F(Console, SurvivesRandomLines) {
  const std::vector<std::string> names = {"undo",
                                          "undo",
                                          "redo",
                                          "goto",
                                          "name",
                                          "edit_step",
                                          "delete_step",
                                          "prune",
                                          "compare",
                                          "undefine",
                                          "resize",
                                          "focus",
                                          "suggest",
                                          "preview",
                                          "select axis",
                                          "select loop",
                                          "select step",
                                          "select tensor",
                                          "select line cuda",
                                          "select line loops",
                                          "show pass",
                                          "split y",
                                          "split e",
                                          "merge y",
                                          "inline e",
                                          "fold",
                                          "rename",
                                          "remove",
                                          "parallelize y 0 TIDx",
                                          "inline_most"};
  const std::vector<std::string> words = {"0", "1", "2", "3", "-1", "7",
                                          "y", "e", "x", "N", "\"", "99999999999999"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same cases every time.
  type(centre_rows);
  for (int i = 0; i < 1500; ++i) {
    std::string line = names[random() % names.size()];
    for (auto count = random() % 3; count > 0; --count) line += " " + words[random() % words.size()];
    complete_line(*now, line.substr(0, random() % (line.size() + 1)));
    workspace->submit(line);
    if (i % 5 != 0) continue;
    now = workspace->wait_idle();
    ASSERT_EQ(now->analysis->node, now->current);
    ASSERT_NE(now->row(now->current), nullptr);
    for (const ConsoleEntry& entry : *now->console) {
      ASSERT_FALSE(entry.diagnostic && entry.diagnostic->severity == Severity::Bug) << entry.text;
    }
  }
}

}  // namespace
}  // namespace fusescope
