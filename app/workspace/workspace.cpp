#include "workspace/workspace.h"

#include <algorithm>
#include <future>
#include <mutex>

#include "workspace/session.h"

namespace fusescope {

struct Workspace::State {
  struct Waiter {
    Wait wait;
    std::promise<void> idle;
  };

  mutable std::mutex mutex;
  std::shared_ptr<const Snapshot> latest;

  // For the owner's thread, which reads them only once the first task has run.
  bool started = false;
  bool commanded = false;
  std::vector<Waiter> waiters;
  TaskThread owner{[this] { after_batch(); }};
  Session session;

  explicit State(WorkspaceOptions options) : session(std::move(options), owner) {
    session.publish = [this] { publish(); };
    refresh_analysis(session);
    refresh_rows(session);
    latest = std::make_shared<const Snapshot>(session.shown);
    owner.post([this] {
      started = commanded = true;
      if (const std::optional<Diagnostic>& fault = session.config.settings_fault()) session.fail(*fault);
      look_for_gpu(session);
      offer_recovery(session);
    });
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { owner.finish(); }

  void publish() {
    ++session.shown.version;
    auto snapshot = std::make_shared<const Snapshot>(session.shown);
    {
      const std::scoped_lock lock(mutex);
      latest.swap(snapshot);
    }
    if (session.options.wake) session.options.wake();
  }

  void after_batch() {
    if (!started) return;
    const bool asked = watch_file(session);
    if (session.jobs.take_news() || commanded || asked) {
      try {
        refresh(session);
      } catch (const std::exception& error) {
        session.fail(as_bug(error));
      }
      commanded = false;
      session.jobs.take_news();
      session.shown.jobs = session.jobs.list();
      publish();
    }
    // The disk comes after the window, which then does not wait for it.
    keep_config(session);
    if (session.shown.console != latest->console) publish();
    std::erase_if(waiters, [&](Waiter& waiter) {
      const auto awaited = [&](const JobInfo& job) {
        return waiter.wait == Wait::Everything || !job.background;
      };
      if (std::ranges::any_of(session.shown.jobs, awaited)) return false;
      waiter.idle.set_value();
      return true;
    });
  }
};

Workspace::Workspace(WorkspaceOptions options) : state_(std::make_unique<State>(std::move(options))) {}
Workspace::~Workspace() = default;

void Workspace::post(Command command) {
  state_->owner.post([state = state_.get(), command = std::move(command)] {
    state->commanded = true;
    execute(state->session, command);
  });
}

void Workspace::submit(std::string line) {
  state_->owner.post([state = state_.get(), line = std::move(line)] {
    state->commanded = true;
    execute_line(state->session, line);
  });
}

std::shared_ptr<const Snapshot> Workspace::snapshot() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->latest;
}

std::shared_ptr<const Snapshot> Workspace::wait_idle(Wait wait) {
  std::promise<void> idle;
  const std::future<void> reached = idle.get_future();
  state_->owner.post([state = state_.get(), wait, idle = std::move(idle)]() mutable {
    state->waiters.push_back({wait, std::move(idle)});
  });
  reached.wait();
  return snapshot();
}

}  // namespace fusescope
