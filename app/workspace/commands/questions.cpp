// The questions that the workspace asks before it lets anything be lost.
#include "workspace/commands/words.h"
#include "workspace/session.h"

namespace fusescope {

void withdraw(Session& session, OpenQuestion::Topic topic) {
  std::erase_if(session.questions, [&](const OpenQuestion& open) { return open.topic == topic; });
}

void ask(Session& session, OpenQuestion open) {
  withdraw(session, open.topic);
  const auto word = [](const Question::Choice& choice) {
    return cat("`answer ", choice.word, choice.needs_path ? " PATH`" : "`");
  };
  if (session.typed)
    session.say(cat(open.question.text, "\nWrite ", join(open.question.choices, " or ", word), "."));
  session.questions.push_back(std::move(open));
}

Result<void> answer(Session& session, const Arguments& arguments) {
  if (session.questions.empty()) return bad_command("no-question", "there is no question to answer");
  const OpenQuestion open = session.questions.back();
  std::vector<std::string> words;
  words.reserve(open.question.choices.size());
  for (const Question::Choice& choice : open.question.choices) words.push_back(choice.word);
  const Result<size_t> chosen = choose(arguments[0], words, "answer");
  if (!chosen) return std::unexpected(chosen.error());
  if (open.question.choices[*chosen].needs_path && arguments.size() < 2) {
    return bad_command("missing-argument",
                       cat("this answer needs a file name; write `answer ", arguments[0], " PATH`"));
  }
  session.questions.pop_back();
  Result<void> done = open.answer(arguments[0], arguments.size() > 1 ? arguments[1] : "");
  if (!done) session.questions.push_back(open);
  return done;
}

void ask_to_replace(Session& session, std::string title, std::string text,
                    std::function<Result<void>()> then) {
  ask(session, {OpenQuestion::Topic::Replace,
                {std::move(title),
                 std::move(text),
                 {{.word = "replace", .label = "Replace it", .loses_work = true}, {"cancel", "Cancel"}}},
                [then = std::move(then)](const std::string& word, const std::string&) {
                  return word == "replace" ? then() : Result<void>();
                }});
}

}  // namespace fusescope
