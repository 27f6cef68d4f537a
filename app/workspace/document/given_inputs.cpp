#include "workspace/document/given_inputs.h"

#include <algorithm>

#include "base/hash.h"
#include "driver/sizing.h"
#include "tensor/npy.h"
#include "workspace/commands/words.h"
#include "workspace/session.h"
#include "workspace/views/what_if.h"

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
Result<Fusion> sized_for(Fusion fusion, TensorId input, std::span<const int64_t> extents) {
  const std::vector<Expr> shape = fusion.tensors[input].shape;
  for (size_t axis = 0; axis < shape.size() && shape.size() == extents.size(); ++axis) {
    if (shape[axis].kind() != ExprKind::Symbol) continue;
    Result<Fusion> resized = with_size(std::move(fusion), shape[axis].symbol().name, extents[axis]);
    if (!resized) return resized;
    fusion = std::move(*resized);
  }
  return check_sizes(fusion).transform([&] { return std::move(fusion); });
}

Result<std::shared_ptr<const HostTensor>> read_input(const Fusion& fusion, TensorId input,
                                                     const std::string& path) {
  const Result<HostTensor> data = load_npy(path, [&](const std::vector<int64_t>& shape) {
    return sized_for(fusion, input, shape).and_then([&](const Fusion& at) {
      return check_input_shape(at, input, shape);
    });
  });
  if (!data) return std::unexpected(data.error());
  Result<HostTensor> fitted = sized_for(fusion, input, data->shape).and_then([&](const Fusion& at) {
    return fit_input(at, input, *data);
  });
  if (fitted) return std::make_shared<const HostTensor>(std::move(*fitted));
  fitted.error().place.file = path;
  fitted.error().highlights.clear();
  return std::unexpected(fitted.error());
}

/// Loaded data only borrows sizes: this is no edit, so there is nothing to save or to undo.
void show_at(Session& session, Fusion sized) {
  session.document.fusion = std::make_shared<const Fusion>(std::move(sized));
  session.replay_history();
}

Result<void> adopt_input(Session& session, const std::string& name, const std::string& path,
                         const std::shared_ptr<const HostTensor>& data) {
  Document& document = session.document;
  Result<Fusion> sized = find_input(*document.fusion, name).and_then([&](TensorId input) {
    return sized_for(*document.fusion, input, data->shape);
  });
  if (!sized) return std::unexpected(sized.error());
  const SizeValues before = document.fusion->size_values();
  std::vector<Size> changed;
  for (const auto& [size, value] : sized->size_values()) {
    if (before.at(size) == value) continue;
    changed.push_back({size, value});
    if (document.own_sizes.emplace(size, before.at(size)).first->second == value)
      document.own_sizes.erase(size);
  }
  if (!changed.empty()) show_at(session, std::move(*sized));
  change_inputs(session, [&](GivenInputs& inputs) { inputs.files[name] = {path, data}; });
  session.say(
      cat("`", name, "` now holds ", path,
          changed.empty() ? "" : cat(", and while it does the sizes follow it: ", sizes_text(changed)), "."));
  return {};
}

/// Gives back the sizes that no loaded data needs any longer.
void return_sizes(Session& session) {
  Document& document = session.document;
  SizeValues free = document.own_sizes;
  for (const auto& [name, file] : session.shown.inputs->files) {
    for (const Expr& extent : document.fusion->tensors[document.fusion->find(name)].shape) {
      for (const Expr& symbol : symbols_in(extent)) free.erase(symbol.symbol().name);
    }
  }
  if (free.empty()) return;
  Fusion own = with_sizes(*document.fusion, free);
  if (!check_sizes(own)) return;  // They have to wait for the others.
  std::vector<Size> returned;
  for (const auto& [size, value] : free) {
    returned.push_back({size, value});
    document.own_sizes.erase(size);
  }
  show_at(session, std::move(own));
  session.say(cat("The sizes are the file's own again: ", sizes_text(returned), "."));
}

void data_changed(Session& session) {
  refresh_given_inputs(session);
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

std::string description_of(const GivenInputs* inputs) {
  if (inputs == nullptr) return "";
  return join(inputs->files, ", ",
              [](const auto& file) { return cat('`', file.first, "` from ", file.second.path); });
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
  return_sizes(session);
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
          const Result<void> adopted =
              loaded.and_then([&](const auto& data) { return adopt_input(session, name, path, data); });
          if (!adopted) return session.fail(adopted.error());
          data_changed(session);
        });
      });
  return {};
}

}  // namespace fusescope
