// Reads the command line. This is the only file that sees CLI11.
#include <CLI/CLI.hpp>
#include <filesystem>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/model_commands.h"
#include "cli/overwriting.h"
#include "cli/shell_completion.h"
#include "cli/terminal.h"
#include "cli/window_flags.h"
#include "codegen/compiler_pool.h"
#include "debug/numerics/heat_map.h"
#include "debug/stepping/debugger.h"
#include "driver/run.h"
#include "gpu/worker.h"
#include "model/builder.h"
#include "schedule/axis_maps.h"

namespace fusescope::cli {
namespace {

using Examples = std::vector<std::string_view>;

std::string examples_text(const Examples& examples) {
  return cat("EXAMPLES:\n",
             join(examples, "\n", [](std::string_view line) { return cat("  fusescope ", line); }));
}

std::string main_footer() {
  return cat("With no command, `fusescope [FILE]` opens the window, and takes:\n", window_flags_text(), "\n",
             examples_text({"samples/softmax.json --size M=1024",
                            "samples/transpose.json --headless --screenshot window.png",
                            "run samples/softmax.json --size M=8", "run --help"}),
             "\n\nAn installation has the samples and the manual in share/fusescope.\n\n"
             "Exit status: 0 fine; 1 a check failed; 2 bad input, a refused step or a schedule\n"
             "that cannot be launched; 3 the machine lacks something; 70 a bug in fusescope.");
}

/// Completion reads the choices from the value's name.
CLI::Option* one_of(CLI::Option* option, std::span<const std::string_view> choices) {
  return option->type_name(join(choices, "|"));
}

CLI::Option* add_output(CLI::App& command, auto& options, const char* help) {
  CLI::Option* const output = command.add_option("-o,--output", options.output, help)->type_name("FILE");
  command.add_flag("--force", options.force, "Let it replace another fusion or a script");
  return output;
}

ShellCommand shell_command(const CLI::App& command) {
  ShellCommand described = {.name = command.get_name(), .summary = command.get_description()};
  for (const CLI::Option* option : command.get_options()) {
    ShellArgument argument = {.value = option->get_items_expected_max() > 0 ? option->get_type_name() : "",
                              .help = option->get_description(),
                              .repeats = option->get_expected_max() > 1};
    for (const std::string& name : option->get_snames()) argument.flags.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) argument.flags.push_back("--" + name);
    if (argument.flags.empty() && argument.choices().empty()) argument.value = "FILE";
    (argument.flags.empty() ? described.positions : described.flags).push_back(std::move(argument));
  }
  return described;
}

int print_completion(const CLI::App& app, std::string_view shell) {
  std::vector<ShellCommand> commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(shell_command(*command));
  ShellCommand window = shell_command(app);
  window.positions = {{.value = "FILE", .help = "A fusion file, an nvFuser script or a .loops file"}};
  for (const WindowFlag& flag : window_flags) {
    window.flags.push_back(
        {{cat("--", flag.name)}, cat(flag.value), cat(flag.help), flag.help.contains("repeatable")});
  }
  print(completion_script(shell, commands, window));
  return 0;
}

CLI::Option* add_repeatable(CLI::App& command, const char* flag, std::vector<std::string>& values,
                            const char* help) {
  return command.add_option(flag, values, help)->allow_extra_args(false);
}

void add_source_flags(CLI::App& command, SourceOptions& source) {
  add_repeatable(command, "--size", source.sizes, "Set a size; repeatable")->type_name("N=64");
  add_repeatable(command, "--knob", source.knobs, "Set one of the schedule's knobs; repeatable")
      ->type_name("NAME=4");
  add_repeatable(command, "--step", source.steps, "Apply a step after the file's; repeatable")
      ->type_name("STEP");
  CLI::Option* const automatic =
      command.add_flag("--auto", source.automatic, "Replace the file's steps with the automatic schedule");
  command.add_flag("--tuned", source.tuned, "Let Auto take what Tune found for the same kernels and card")
      ->needs(automatic);
  command.add_flag("--finish", source.finish, "Schedule automatically what the steps leave unscheduled");
  command.add_flag("--exact", source.exact, "Write no automatic step that changes numerics");
  command.add_flag("--before-edit", source.before_edit, "Take the step before CUDA that was edited by hand");
  command.add_option("--arch", source.arch, "Default: the GPU's, else sm_90a")->type_name("ARCH");
  command.add_option("--definition", source.definition, "Which of an nvFuser script's, by number or name")
      ->type_name("N");
  add_repeatable(command, "--let", source.given, "Set a name that an nvFuser script leaves open; repeatable")
      ->type_name("NAME=VALUE");
}

void add_source(CLI::App& command, SourceOptions& source) {
  command.add_option("FILE", source.file, "A fusion file or an nvFuser script")->required();
  add_source_flags(command, source);
  command
      .add_option("--without", source.without,
                  "Switch off the barrier or predicate on this CUDA line; or `barrier`")
      ->type_name("LINE");
}

void add_gpu_flags(CLI::App& command, DeviceOptions& device) {
  add_repeatable(command, "--runner", device.runners,
                 "Reach the GPU through this command, such as \"ssh host\"")
      ->type_name("COMMAND");
  command.add_option("--seed", device.seed, "For generated inputs; default 0");
  command.add_option("--time-limit", device.time_limit_seconds, "For kernels on a GPU; default 10")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.001, 86400.0).description(""));
}

void add_device_flags(CLI::App& command, DeviceOptions& device, bool needs_kernels) {
  std::vector<std::string_view> devices(device_names.begin(), device_names.end());
  if (needs_kernels) std::erase(devices, name_of(Device::Reference));
  one_of(
      command.add_option("--device", device.device, "Default: the GPU if there is one, else the simulator"),
      devices);
  one_of(command.add_option("--data", device.data,
                            "What to generate; default plain, then hard, and varied if need be"),
         std::vector<std::string_view>(data_names.begin(), data_names.end()));
  add_gpu_flags(command, device);
  command.add_option("--repeats", device.repeats, "Further runs on a GPU that must give the same bits")
      ->check(CLI::Range(0, 1000000).description(""));
}

template <class Seconds>
void add_budget(CLI::App& command, Seconds& seconds, const char* help, double least = 0.001) {
  command.add_option("--seconds", seconds, help)
      ->type_name("S")
      ->check(CLI::Range(least, 1e7).description(""));
}

void add_dependence_flags(CLI::App& command, DependenceOptions& options) {
  command.add_flag("--any-order", options.any_order, "Let each loop run its iterations in any order");
  command.add_option("--buffer", options.buffer, "Only this buffer's edges")->type_name("NAME");
  command.add_option("--kind", options.kinds, "Only these kinds of edge")->type_name("raw,war,waw");
  command.add_flag("--registers", options.registers, "Also the edges in registers");
  command
      .add_option("--budget", options.budget,
                  "isl operations for each question, before it is answered conservatively")
      ->check(CLI::Range(1, 2000000000).description(""));
}

/// Before any work is done. Commands that can add to a fusion file see to it themselves, through
/// `FusionOutput`.
template <class Command>
void check_output(const Command& command) {
  if constexpr (std::same_as<Command, GraphCommand> || std::same_as<Command, NumericsCommand> ||
                std::same_as<Command, ReduceCommand>) {
    refuse_to_replace(command.source.file, command.output);
    refuse_to_replace_work(command.output, command.force);
  }
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "fusescope " FUSESCOPE_VERSION);
    app_.footer(main_footer());
    app_.get_formatter()->enable_footer_formatting(false);
    app_.get_formatter()->enable_default_flag_values(false);
    app_.require_subcommand(1);

    CLI::App& run =
        add("run", "Run a fusion, check it against the reference and time it", run_,
            {"run samples/softmax.json --size M=8", "run samples/layer_norm.json --size M=8 --auto --json",
             "run samples/softmax.json --size M=2 --device reference --save out",
             R"(run samples/softmax.json --runner "ssh host"  # needs a remote GPU)"});
    add_source(run, run_.source);
    add_device_flags(run, run_.device, /*needs_kernels=*/false);
    add_repeatable(run, "--input", run_.inputs, "Read an input instead of generating it")
        ->type_name("x=x.npy");
    run.add_option("--save", run_.save_folder, "Write DIR/NAME.npy for each output")->type_name("DIR");
    run.add_flag("--json", run_.json, "Print the report as JSON");
    run.add_flag("--profile", run_.profile, "Run once more under Nsight Compute, and say where warps wait")
        ->excludes("--without");

    CLI::App& estimate =
        add("estimate", "Estimate each kernel's time at the real sizes, and run nothing", estimate_,
            {"estimate samples/matmul.json", "estimate samples/softmax.json --auto --arch sm_80 --json"});
    estimate.add_option("FILE", estimate_.source.file, "A fusion file or an nvFuser script")->required();
    add_source_flags(estimate, estimate_.source);
    estimate
        .add_option("--compile-time", estimate_.compile_seconds,
                    "How long to compile for the registers, which are then guessed; default 5")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.0, 86400.0).description(""));
    estimate.add_flag("--json", estimate_.json, "Print the report as JSON");

    CLI::App& show = add("show", "Print a view of a fusion or its kernels", show_,
                         {"show samples/softmax.json cuda --arch sm_80",
                          R"(show samples/transpose.json loops --step "swizzle tile 1")"});
    add_source(show, show_.source);
    one_of(show.add_option("VIEW", show_.view, "What to print"), view_names)->required();
    show.add_flag("--json", show_.json, "For access: print the counts as JSON");
    add_budget(show, show_.seconds, "For access: the time to look for fixes; default 10", 0);
    show.add_flag("--notes", show_.notes, "For schedule: print each step's note after it");

    CLI::App& graph =
        add("graph", "Draw a graph, or a picture of the kernels", graph_,
            {"graph samples/softmax.json domains --mapping loop -o domains.svg",
             "graph samples/stencil.loops deps -o deps.png", "graph samples/sgemm.json tiles -o tiles.png"});
    add_source(graph, graph_.source);
    one_of(graph.add_option("GRAPH", graph_.graph, "What to draw"), graph_names)->required();
    add_dependence_flags(graph, graph_.dependences);
    one_of(graph.add_option("--mapping", graph_.mapping, "For domains; default exact"), mapping_names);
    graph
        .add_option("--kernel", graph_.kernel,
                    "For a picture: a kernel's number or name; default the slowest")
        ->type_name("K");
    graph.add_option("--at", graph_.at, "For a picture: the tensor, or its element, to show")
        ->type_name("T[I,J]");
    graph.add_flag("--predict", graph_.predict, "For timeline: do not measure it, even if there is a GPU");
    add_output(graph, graph_, "A .svg or .png file; .dot for a graph, .json for a timeline in Perfetto")
        ->required();

    CLI::App& deps = add(
        "deps", "List the memory dependences of a fusion's kernels or a .loops file", deps_,
        {"deps samples/transpose.json --kind raw", "deps samples/stencil.loops --from input:A --to for:j"});
    add_source(deps, deps_.source);
    deps.get_option("FILE")->description("A fusion file or a .loops file");
    add_dependence_flags(deps, deps_.options);
    CLI::Option* from = deps.add_option("--from", deps_.from, "Ask whether this statement's or loop's data");
    CLI::Option* to = deps.add_option("--to", deps_.to, "reaches this one; alone, list all that does");
    from->type_name("LABEL")->needs(to);
    to->type_name("LABEL");
    deps.add_flag("--regions", deps_.regions, "Compare the elements that the one writes and the other reads")
        ->needs(from);
    add_budget(deps, deps_.seconds, "Start no further kernel after this time");
    deps.add_flag("--json", deps_.json, "Print JSON, with the edges in registers");

    CLI::App& imports =
        add("import", "Turn an nvFuser script into a fusion file, without running it", import_,
            {"import samples/rms_norm_repro.txt --list",
             "import samples/rms_norm_repro.txt --auto -o rms_norm.json"});
    imports.add_option("SCRIPT", import_.source.file, "It may have logs and tracebacks around it")
        ->required();
    add_source_flags(imports, import_.source);
    imports.add_flag("--list", import_.list, "List the script's definitions instead");
    add_output(imports, import_, "Default: standard output");

    CLI::App& exports = add("export", "Write the kernels, or the fusion with its steps, to a file", export_,
                            {"export samples/softmax.json --as cuda -o softmax.cu",
                             "export samples/softmax.json --auto --as torch -o softmax.py"});
    add_source(exports, export_.source);
    one_of(exports.add_option("--as", export_.format, "The format"), format_names)->required();
    exports.add_flag("--main", export_.with_main, "For cuda: add a main that checks and times the kernels");
    add_output(exports, export_, "Default: standard output");

    add_next();
    add_model_commands();
    add_tune();
    add_calibrate();
    add_debug();
    add_numerics();

    add_test();

    CLI::App& reduce = add("reduce", "Shrink a fusion and schedule that fail their check", reduce_,
                           {"reduce wrong.json -o small.json  # needs a file that fails"});
    reduce.add_option("FILE", reduce_.source.file, "A fusion file")->required();
    add_source_flags(reduce, reduce_.source);
    add_device_flags(reduce, reduce_.device, /*needs_kernels=*/true);
    add_budget(reduce, reduce_.seconds, "The time budget; default 120");
    add_output(reduce, reduce_, "Default: standard output");

    CLI::App& matrix = add("matrix", "List the tiles and types that matrix units take", matrix_,
                           {"matrix --arch sm_80", "matrix --instructions --arch sm_90a --json"});
    matrix.add_option("--arch", matrix_.arch, "Such as sm_80 or gfx90a; default: the GPU's")
        ->type_name("ARCH");
    matrix.add_flag("--instructions", matrix_.instructions, "List PTX instructions: all, or those of --arch");
    matrix.add_flag("--json", matrix_.json, "Print a JSON list with a row for each shape");

    add("steps", "List the schedule steps", steps_, {"steps | grep -A1 inline"})
        .add_flag("--markdown", steps_.markdown, "Print the manual's page");
    add("ops", "List the ops", ops_, {"ops | grep -A1 reshape"})
        .add_flag("--markdown", ops_.markdown, "Print the manual's page");
    add_action("schema", "Print the JSON Schema of fusion files", print_schema,
               {"schema > fusion.schema.json"});
    CLI::App& completion = add_action("completion", "Print a shell's completion script",
                                      [this] { return print_completion(app_, shell_); },
                                      {"completion bash > fusescope.bash  # then source it"});
    one_of(completion.add_option("SHELL", shell_, "The shell"), shell_names)->required();
    add_action(
        "worker", "Serve a GPU on standard input and output; other commands start it", worker_main,
        {R"(run samples/softmax.json --runner "ssh host /opt/bin/fusescope worker"  # needs a remote GPU)"});
    shorten_positionals();
  }

  int execute(int argc, char** argv) {
    if (argc > 1 && std::string_view(argv[1]) == "help") return print_help(argc > 2 ? argv[2] : "");
    if (is_for_window(argc > 1 ? argv[1] : "")) open_window(argv);
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help) {
      return app_.exit(help);
    } catch (const CLI::ParseError& error) {
      fail(usage_error(error.what()));
    }
    return action_();
  }

 private:
  /// The usage line says which are required, so only their choices are worth adding.
  void shorten_positionals() {
    for (CLI::App* command : app_.get_subcommands([](CLI::App*) { return true; })) {
      for (CLI::Option* option :
           command->get_options([](CLI::Option* each) { return each->get_positional(); }))
        option->option_text(option->get_type_name().contains('|') ? option->get_type_name() : " ");
    }
  }

  [[nodiscard]] int print_help(const std::string& name) const {
    if (!name.empty()) choose("command", name, std::vector<std::string_view>(names_.begin(), names_.end()));
    print(name.empty() ? app_.help() : app_.get_subcommand(name)->help(app_.get_name()));
    return 0;
  }

  template <class Command>
  static void add_data_flags(CLI::App& command, Command& own) {
    add_repeatable(command, "--input", own.inputs, "Read an input instead of generating it")
        ->type_name("x=x.npy");
    command.add_option("--seed", own.seed, "For generated inputs; default 0");
    one_of(command.add_option("--data", own.data, "What to generate; default plain"),
           std::vector<std::string_view>(data_names.begin(), data_names.end()));
  }

  void add_next() {
    CLI::App& next = add("next", "Rank the steps that the estimate says would help most", next_,
                         {"next samples/row_dots.json", "next samples/sgemm.json --take 1 -o better.json"});
    next.add_option("FILE", next_.source.file, "A fusion file or an nvFuser script")->required();
    add_source_flags(next, next_.source);
    next.add_option("--count", next_.count, "How many to list; default 5")
        ->type_name("N")
        ->check(CLI::Range(1, 100).description(""));
    CLI::Option* const take =
        next.add_option("--take", next_.take, "Write the schedule of this one, counted from 1")
            ->type_name("N")
            ->check(CLI::Range(1, 100).description(""));
    add_output(next, next_, "The fusion file with that schedule")->needs(take);
    take->needs("-o");
    next.add_flag("--json", next_.json, "Print the list as JSON");
  }

  void add_calibrate() {
    CLI::App& calibrate = add("calibrate", "Refit the estimate to your GPU", calibrate_,
                              {"calibrate --seconds 60  # needs a GPU"});
    add_budget(calibrate, calibrate_.seconds, "The time for measuring; default 120");
    add_repeatable(calibrate, "--runner", calibrate_.device.runners,
                   "Reach the GPU through this command, such as \"ssh host\"")
        ->type_name("COMMAND");
  }

  void add_model_commands() {
    CLI::App& rank = add("rank", "List a recorded model's kernels by the time that could be won", rank_,
                         {"rank recorded --top 5  # needs a recording"});
    rank.add_option("FOLDER", rank_.folder, "What the PyTorch backend has recorded")->required();
    rank.add_option("--arch", rank_.arch, "Default: the recording's")->type_name("ARCH");
    rank.add_option("--top", rank_.top, "How many kernels to list; default 20")
        ->type_name("N")
        ->check(CLI::Range(1, 1000000).description(""));
    rank.add_flag("--json", rank_.json, "Print all of them as JSON");

    CLI::App& extract = add("extract", "Make one kernel a fusion of its own", extract_,
                            {"extract samples/column_sum.json --kernel 1 -o kernel.json"});
    extract.add_option("FILE", extract_.source.file, "A fusion file or an nvFuser script")->required();
    add_source_flags(extract, extract_.source);
    extract.add_option("--kernel", extract_.kernel, "Its name, or its number counted from 1")
        ->type_name("K")
        ->required();
    add_output(extract, extract_, "Default: standard output");
  }

  void add_tune() {
    CLI::App& tune = add("tune", "Search for a faster schedule", tune_,
                         {"tune samples/softmax.json --seconds 30 -o fast.json  # needs a GPU",
                          "tune --merge a.json b.json -o best.json  # needs results of tune"});
    tune.add_option("FILE", tune_.files,
                    "A fusion file or a recording's folder; with --merge, the results to compare")
        ->required();
    add_source_flags(tune, tune_.source);
    add_output(tune, tune_, "The fusion file with the best schedule; a folder is tuned in place");
    add_budget(tune, tune_.seconds, "The time budget; default 20, or 120 for a folder");

    CLI::Option* const shard =
        tune.add_option("--shard", tune_.shard, "Search one of N parts, counted from 1")->type_name("I/N");
    tune.add_flag("--merge", tune_.merge, "Pick the fastest of the files, and search no further")
        ->excludes(shard);
    tune.add_option("--jobs", tune_.compilers, "Threads that compile; default: all cores but one")
        ->type_name("J")
        ->check(CLI::Range(1, 1024).description(""));
    add_gpu_flags(tune, tune_.device);
    tune.add_flag("--json", tune_.json, "Print the report as JSON");
  }

  void add_test() {
    CLI::App& test = add("test", "Check that fusion files run right", test_,
                         {"test samples/softmax.json --size M=8 --max-spill-bytes 0 --junit results.xml"});
    test.add_option("PATH", test_.paths, "Files, or folders to search for .json files")->required();
    add_source_flags(test, test_.source);
    add_device_flags(test, test_.device, /*needs_kernels=*/true);
    const auto add_limit = [&](const char* flag, auto& limit, const char* help) {
      test.add_option(flag, limit, help)->type_name("N")->check(CLI::NonNegativeNumber.description(""));
    };
    add_limit("--max-registers", test_.limits.registers,
              "The most registers that a thread of any kernel may take");
    add_limit("--max-spill-bytes", test_.limits.spill_bytes,
              "The most bytes that a thread of any kernel may spill");
    add_limit("--max-bank-conflicts", test_.limits.bank_conflicts,
              "The most bank conflicts of all kernels together");
    add_limit("--slack", test_.slack_percent,
              "How many percent slower than its baseline a file may be; default 10");
    test.add_flag("--update{all}", test_.update,
                  "Write golden CUDA and timing baselines; or only one kind, with =cuda or =times");
    test.add_option("--junit", test_.junit, "Write the results as JUnit XML")->type_name("FILE");
  }

  void add_debug() {
    CLI::App& debug = add("debug", "Stop a thread in the simulator, and print its variables", debug_,
                          {R"(debug samples/transpose.json --size M=64 --size N=64 --watch "y[5, 37]")",
                           "debug samples/softmax.json --size M=8 --block 5 --thread 33 --to barrier"});
    add_source(debug, debug_.source);
    add_data_flags(debug, debug_);
    debug.add_flag("--full", debug_.full, "Run every block of every kernel, however long that takes");
    debug.add_option("--kernel", debug_.kernel, "Counted from 1; default 1")->type_name("K");
    debug.add_option("--block", debug_.block, "A number, or x,y,z; default 0")->type_name("B");
    debug.add_option("--thread", debug_.thread, "A number, or x,y,z; default 0")->type_name("T");
    debug.add_option("--break", debug_.breaks, "Stop before this CUDA line; repeatable")
        ->allow_extra_args(false)
        ->type_name("LINE");
    add_repeatable(debug, "--watch", debug_.watches, "Stop where this element is written; repeatable")
        ->type_name("y[3,5]");
    one_of(debug.add_option("--to", debug_.to,
                            "Also stop at each statement or barrier, or only at a breakpoint"),
           stop_names);
    debug.add_option("--stops", debug_.stops, "How many stops to print; default 1")
        ->check(CLI::Range(1, 1000000).description(""));
    add_repeatable(debug, "--print", debug_.prints, "Print all of this variable, and no others; repeatable")
        ->type_name("NAME");
  }

  void add_numerics() {
    CLI::App& numerics =
        add("numerics", "Find the first op that makes a NaN or loses the precision", numerics_,
            {R"(numerics samples/softmax.json --size M=4 --trace "y[3, 5]")",
             "numerics samples/softmax.json --size M=4 --heat y --by error -o error.png"});
    add_source(numerics, numerics_.source);
    add_data_flags(numerics, numerics_);
    numerics.add_flag("--full", numerics_.full,
                      "Measure every element at full size, however long that takes");
    add_repeatable(numerics, "--trace", numerics_.traces,
                   "Say who wrote this element, and from what; repeatable")
        ->type_name("y[3,5]");
    numerics
        .add_option("--save", numerics_.save_folder,
                    "Write DIR/NAME.npy and DIR/f64/NAME.npy for each tensor")
        ->type_name("DIR");
    CLI::Option* const heat =
        numerics.add_option("--heat", numerics_.heat, "Draw this tensor, or a part of it")
            ->type_name("x[0:32,:]");
    one_of(numerics.add_option("--by", numerics_.heat_by, "What --heat draws; default value"),
           heat_kind_names)
        ->needs(heat);
    heat->needs(add_output(numerics, numerics_, "A .svg or .png file")->needs(heat));
    numerics.add_flag("--json", numerics_.json, "Print the report as JSON");
  }

  CLI::App& add_action(const char* name, const char* summary, const std::function<int()>& action,
                       const Examples& examples) {
    names_.emplace_back(name);
    return *app_.add_subcommand(name, summary)->footer(examples_text(examples))->callback([this, action] {
      action_ = action;
    });
  }

  template <class Command>
  CLI::App& add(const char* name, const char* summary, const Command& command, const Examples& examples) {
    const auto action = [&command] {
      check_output(command);
      return cli::execute(command);
    };
    return add_action(name, summary, action, examples);
  }

  /// Fails for a bare word that is neither a command nor a file.
  [[nodiscard]] bool is_for_window(const std::string& first) const {
    if (first == "-h" || first == "--help" || first == "--version" || std::ranges::contains(names_, first))
      return false;
    std::error_code ignored;
    if (first.empty() || first.starts_with('-') || first.find_first_of("./") != std::string::npos ||
        std::filesystem::exists(first, ignored))
      return true;
    fail({.code = "bad-argument",
          .message = cat("there is no command or file `", first, "`", did_you_mean(first, names_)),
          .notes = {"`fusescope --help` lists the commands"}});
  }

  [[nodiscard]] Diagnostic usage_error(std::string message) const {
    const std::vector<CLI::App*> given = app_.get_subcommands();
    if (given.empty()) return {.code = "bad-argument", .message = std::move(message)};
    const CLI::App& command = *given.front();
    std::vector<std::string> flags;
    for (const CLI::Option* option : command.get_options()) flags.push_back(option->get_name());
    const std::vector<std::string> extras = command.remaining();
    const auto flag =
        std::ranges::find_if(extras, [](const std::string& word) { return word.starts_with('-'); });
    if (flag != extras.end()) {
      const std::string name = flag->substr(0, flag->find('='));
      message = cat("`", command.get_name(), "` has no flag `", name, "`", did_you_mean(name, flags));
    }
    return {.code = "bad-argument",
            .message = std::move(message),
            .notes = {cat("see `fusescope ", command.get_name(), " --help`")}};
  }

  CLI::App app_{"A debugger and visualizer for GPU kernel fusion.", "fusescope"};
  std::vector<std::string> names_;
  std::function<int()> action_;
  RunCommand run_;
  EstimateCommand estimate_;
  NextCommand next_;
  CalibrateCommand calibrate_;
  ShowCommand show_;
  GraphCommand graph_;
  DepsCommand deps_;
  ImportCommand import_;
  ExportCommand export_;
  RankCommand rank_;
  ExtractCommand extract_;
  TuneCommand tune_;
  DebugCommand debug_;
  NumericsCommand numerics_;
  TestCommand test_;
  ReduceCommand reduce_;
  MatrixCommand matrix_;
  StepsCommand steps_;
  OpsCommand ops_;
  std::string shell_;
};

}  // namespace
}  // namespace fusescope::cli

int main(int argc, char** argv) {
  using namespace fusescope;
  try {
    if (argc == 2 && argv[1] == cuda::compiler_argument) return cuda::compiler_main();
    if (argc == 2 && argv[1] == builder_argument) return builder_main();
    return cli::CommandLine().execute(argc, argv);
  } catch (const Failure& failure) {
    return cli::tell(failure.why);
  } catch (const std::exception& error) {
    return cli::tell(std::array{as_bug(error)});
  }
}
