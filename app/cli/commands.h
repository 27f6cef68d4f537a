// The commands of `fusescope`. Each returns the exit status, or throws Failure.
#pragma once
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enum_table.h"

namespace fusescope::cli {

enum class View : uint8_t { Fusion, Schedule, Tensors, Loops, Cuda, Ptx, Sass, Access };

// The words that arguments choose from.
inline constexpr EnumTable<View> view_names = {{{View::Fusion, "fusion"},
                                                {View::Schedule, "schedule"},
                                                {View::Tensors, "tensors"},
                                                {View::Loops, "loops"},
                                                {View::Cuda, "cuda"},
                                                {View::Ptx, "ptx"},
                                                {View::Sass, "sass"},
                                                {View::Access, "access"}}};
inline constexpr std::array<std::string_view, 7> graph_names = {"fusion", "domains", "deps",    "kernels",
                                                                "tiles",  "memory",  "timeline"};
inline constexpr std::array<std::string_view, 4> format_names = {"cuda", "torch", "nvfuser", "json"};

/// What every command that reads a fusion takes.
struct SourceOptions {
  std::string file;
  std::vector<std::string> sizes;  ///< `N=64`
  std::vector<std::string> knobs;  ///< `tile_m=256`
  std::vector<std::string> steps;
  std::string definition;          ///< Of an nvFuser script: which one.
  std::vector<std::string> given;  ///< Values for the names that it leaves open.
  std::string arch;
  bool automatic = false;    ///< Replace the file's steps with the automatic ones.
  bool finish = false;       ///< Add automatic steps after all the others.
  bool exact = false;        ///< Let no automatic step change numerics.
  bool tuned = false;        ///< Let Auto take what Tune has found for the same kernels.
  bool before_edit = false;  ///< Of a file saved on a hand edit, take the generated kernels.
  std::string without;       ///< A barrier or predicate to switch off, as `find_guard` reads it.
};

/// How `run` and `test` run it.
struct DeviceOptions {
  std::string device = "auto";
  std::string data = "plain";
  uint64_t seed = 0;
  double time_limit_seconds = 10;
  int repeats = 0;
  std::vector<std::string> runners;  ///< Only Tune takes more than one.
};

struct RunCommand {
  SourceOptions source;
  DeviceOptions device;
  std::vector<std::string> inputs;  ///< `x=x.npy`
  std::string save_folder;
  bool json = false;
  bool profile = false;
};

struct EstimateCommand {
  SourceOptions source;
  double compile_seconds = 5;
  bool json = false;
};

struct NextCommand {
  SourceOptions source;
  int count = 5;
  int take = 0;  ///< Which suggestion to write to `output`, from 1.
  std::string output;
  bool force = false;
  bool json = false;
};

struct CalibrateCommand {
  DeviceOptions device;
  std::optional<double> seconds;
};

struct ShowCommand {
  SourceOptions source;
  std::string view;
  bool json = false;
  bool notes = false;
  double seconds = 10;
};

/// What `deps` and `graph deps` take.
struct DependenceOptions {
  bool any_order = false;
  std::string buffer;
  std::string kinds = "all";
  bool registers = false;
  int64_t budget = 0;  ///< 0 for the default.
};

struct DepsCommand {
  SourceOptions source;
  DependenceOptions options;
  std::string from;
  std::string to;
  bool regions = false;
  std::optional<double> seconds;
  bool json = false;
};

struct GraphCommand {
  SourceOptions source;
  DependenceOptions dependences;
  std::string graph;
  std::string mapping = "exact";
  std::string kernel;
  std::string at;
  bool predict = false;
  std::string output;
  bool force = false;
};

struct ExportCommand {
  SourceOptions source;
  std::string format;
  bool with_main = false;
  std::string output;  ///< Standard output if empty.
  bool force = false;
};

struct ImportCommand {
  SourceOptions source;
  std::string output;  ///< Standard output if empty.
  bool list = false;
  bool force = false;
};

struct TuneCommand {
  std::vector<std::string> files;  ///< One, unless they are merged.
  SourceOptions source;            ///< Without a file.
  DeviceOptions device;
  std::optional<double> seconds;
  std::string shard;  ///< `2/8`
  bool merge = false;
  int compilers = 0;
  std::string output;
  bool json = false;
  bool force = false;
};

struct DebugCommand {
  SourceOptions source;
  std::vector<std::string> inputs;
  uint64_t seed = 0;
  std::string data = "plain";
  bool full = false;
  std::string kernel;
  std::string block;
  std::string thread;
  std::vector<int64_t> breaks;
  std::vector<std::string> watches;
  std::string to;
  int stops = 1;
  std::vector<std::string> prints;
};

struct NumericsCommand {
  SourceOptions source;
  std::vector<std::string> inputs;
  uint64_t seed = 0;
  std::string data = "plain";
  bool full = false;
  std::vector<std::string> traces;
  std::string heat;  ///< A slice to draw into `output`.
  std::string heat_by = "value";
  std::string output;
  std::string save_folder;
  bool json = false;
  bool force = false;
};

struct ReduceCommand {
  SourceOptions source;
  DeviceOptions device;
  double seconds = 120;
  std::string output;  ///< Standard output if empty.
  bool force = false;
};

struct Limits {
  std::optional<int64_t> registers;
  std::optional<int64_t> spill_bytes;
  std::optional<int64_t> bank_conflicts;
};

struct TestCommand {
  Limits limits;
  std::string update;  ///< `all`, `cuda`, `times`, or empty.
  double slack_percent = 10;
  std::string junit;
  std::vector<std::string> paths;
  SourceOptions source;  ///< Without a file.
  DeviceOptions device;
};

struct MatrixCommand {
  std::string arch;
  bool instructions = false;
  bool json = false;
};

struct StepsCommand {
  bool markdown = false;
};

struct OpsCommand {
  bool markdown = false;
};

int execute(const RunCommand& command);
int execute(const EstimateCommand& command);
int execute(const NextCommand& command);
int execute(const CalibrateCommand& command);
int execute(const ShowCommand& command);
int execute(const DepsCommand& command);
int execute(const GraphCommand& command);
int execute(const ExportCommand& command);
int execute(const ImportCommand& command);
int execute(const TuneCommand& command);
int execute(const DebugCommand& command);
int execute(const NumericsCommand& command);
int execute(const TestCommand& command);
int execute(const ReduceCommand& command);
int execute(const MatrixCommand& command);
int execute(const StepsCommand& command);
int execute(const OpsCommand& command);
int print_schema();

/// Replaces this process with `fusescope-window`, passing on the arguments.
[[noreturn]] void open_window(char** argv);

}  // namespace fusescope::cli
