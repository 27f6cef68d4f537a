#include "workspace/given_inputs.h"

#include <algorithm>

#include "base/hash.h"
#include "io/npy.h"
#include "run/sizing.h"
#include "workspace/session.h"
#include "workspace/what_if.h"
#include "workspace/words.h"

namespace fusescope {
namespace {

void change_inputs(Session& session, const std::function<void(GivenInputs&)>& change) {
  GivenInputs inputs = session.shown.inputs ? *session.shown.inputs : GivenInputs();
  change(inputs);
  inputs.generation = session.shown.document.generation;
  ++inputs.serial;
  session.shown.inputs = std::make_shared<const GivenInputs>(std::move(inputs));
}

/// The fusion with those sizes that stand alone in the input's shape set to the data's extents.
Result<Fusion> sized_for(Fusion fusion, TensorId input, const HostTensor& data) {
  const std::vector<Expr> shape = fusion.tensors[input].shape;
  for (size_t axis = 0; axis < shape.size() && shape.size() == data.shape.size(); ++axis) {
    if (shape[axis].kind() != ExprKind::Symbol) continue;
    Result<Fusion> resized = with_size(std::move(fusion), shape[axis].symbol().name, data.shape[axis]);
    if (!resized) return resized;
    fusion = std::move(*resized);
  }
  return check_sizes(fusion).transform([&] { return std::move(fusion); });
}

struct LoadedInput {
  Fusion fusion;
  std::shared_ptr<const HostTensor> data;
};

Result<LoadedInput> read_input(const Fusion& fusion, TensorId input, const std::string& path) {
  const Result<HostTensor> data = load_npy(path);
  if (!data) return std::unexpected(data.error());
  Result<Fusion> sized = sized_for(fusion, input, *data);
  Result<HostTensor> fitted = sized.and_then([&](const Fusion& at) { return fit_input(at, input, *data); });
  if (fitted) return LoadedInput{std::move(*sized), std::make_shared<const HostTensor>(std::move(*fitted))};
  fitted.error().place.file = path;
  fitted.error().highlights.clear();
  return std::unexpected(fitted.error());
}

void adopt_input(Session& session, const std::string& name, const std::string& path,
                 const LoadedInput& loaded) {
  const SizeValues before = session.document.fusion->size_values();
  std::vector<Size> changed;
  for (const auto& [size, value] : loaded.fusion.size_values()) {
    if (!before.contains(size) || before.at(size) == value) continue;
    changed.push_back({size, value});
    execute(session, command(Action::Resize, size, value));
  }
  change_inputs(session, [&](GivenInputs& inputs) { inputs.files[name] = {path, loaded.data}; });
  session.say(cat("`", name, "` now holds ", path,
                  changed.empty() ? "" : cat(", and the sizes follow it: ", sizes_text(changed)), "."));
}

void data_changed(Session& session) {
  refresh_what_if(session);
  if (session.shown.what_if) simulate_what_if(session);
}

}  // namespace

NamedInputs data_of(const GivenInputs* inputs) {
  NamedInputs data;
  if (inputs == nullptr) return data;
  for (const auto& [name, file] : inputs->files) data.emplace(name, *file.data);
  return data;
}

uint64_t code_and_data_key(const Session& session) {
  return hash_mix(session.made_from.analysis, session.shown.inputs ? session.shown.inputs->serial : 0);
}

void refresh_given_inputs(Session& session) {
  const std::shared_ptr<const GivenInputs> given = session.shown.inputs;
  if (!given) return;
  const Fusion& fusion = *session.document.fusion;
  const bool same_document = given->generation == session.shown.document.generation;
  for (const auto& [name, file] : given->files) {
    const Result<TensorId> input = find_input(fusion, name);
    if (same_document && input &&
        evaluate(fusion.tensors[*input].shape, fusion.size_values()) == file.data->shape)
      continue;
    change_inputs(session, [&](GivenInputs& inputs) { inputs.files.erase(name); });
    if (same_document)
      session.say(cat(file.path, " no longer fits `", name, "`, so that is generated again."));
  }
}

Result<void> run_input_command(Session& session, const Command& command) {
  const Arguments& arguments = command.arguments;
  const std::shared_ptr<const Fusion> fusion = session.document.fusion;
  const Result<TensorId> input = arguments.empty() ? TensorId() : find_input(*fusion, arguments[0]);
  if (!input) return std::unexpected(input.error());
  if (command.action == Action::Unload) {
    change_inputs(session, [&](GivenInputs& inputs) {
      std::erase_if(inputs.files,
                    [&](const auto& file) { return arguments.empty() || file.first == arguments[0]; });
    });
    session.say(arguments.empty() ? "Every input is generated." : cat("`", arguments[0], "` is generated."));
    data_changed(session);
    return {};
  }
  if (fusion->tensors[*input].is_scalar())
    return bad_command("scalar-input", cat("`", arguments[0], "` is a scalar; edit its value under Ops"));
  session.jobs.start(
      JobKind::Load, "Reading " + arguments[1],
      [&session, fusion, input = *input, name = arguments[0], path = absolute_path(arguments[1]),
       generation = session.shown.document.generation](const JobContext& job) {
        job.deliver([&session, name, path, generation, loaded = read_input(*fusion, input, path)] {
          if (generation != session.shown.document.generation) return;
          if (!loaded) return session.fail(loaded.error());
          adopt_input(session, name, path, *loaded);
          data_changed(session);
        });
      });
  return {};
}

}  // namespace fusescope
