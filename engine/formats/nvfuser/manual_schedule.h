// A script's scheduling calls. They are kept until its fusion is whole, and then become steps.
#pragma once
#include <functional>

#include "formats/fusion_file.h"
#include "formats/nvfuser/recording.h"
#include "formats/nvfuser/values.h"

namespace fusescope::nvfuser {

class StepTranslator;

class ManualSchedule {
 public:
  explicit ManualSchedule(const Recording& recording) : recording_(recording) {}

  /// A method of `fd.sched`, or one of a tensor or axis with that as its first argument. One that has no
  /// meaning here ends the schedule, and throws a ScriptError.
  Value call(const Call& call, int line);
  void cut_after(TensorId tensor, int line);
  /// Later axis numbers would mean other axes, so no step follows one that is missing.
  void end(const ScriptError& why);
  void name(const Staged& tensor, const std::string& variable);
  [[nodiscard]] bool has_begun() const { return has_begun_; }

  /// Adds the steps that apply, and a note on the first that does not.
  void write_steps(const RecordedFusion& recorded, FusionFile& file) const;

 private:
  struct Pending {
    int line = 0;
    std::function<void(StepTranslator&)> write;
  };
  struct NewTensor {
    std::string name;
    bool is_reduction = false;
  };

  std::optional<Value> query(const Call& call);
  bool transform(const Call& call);
  bool spread(const Call& call);
  std::optional<Value> add_stage(const Call& call);
  void later(std::function<void(StepTranslator&)> write) { pending_.push_back({line_, std::move(write)}); }

  const Recording& recording_;
  std::vector<Pending> pending_;
  std::vector<NewTensor> staged_;
  int line_ = 0;
  bool has_begun_ = false;
};

}  // namespace fusescope::nvfuser
