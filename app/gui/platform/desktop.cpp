// The window on a desktop, through GLFW.
#define GLFW_INCLUDE_NONE
#include <GLFW/glfw3.h>
#include <dlfcn.h>
#include <imgui.h>
#include <imgui_impl_glfw.h>
#include <imgui_impl_opengl3.h>

#include "base/text.h"
#include "gui/platform/first_size.h"
#include "gui/platform/opengl.h"

namespace fusescope::gui {
namespace {

// OpenGL's dispatcher loads Mesa by its bare name, and our run path would give it the environment's copy,
// which has no hardware drivers. A library of that name that is already loaded wins.
void prefer_system_mesa() {
  const char* library = glfwGetPlatform() == GLFW_PLATFORM_X11 ? "libGLX_mesa.so.0" : "libEGL_mesa.so.0";
  for (const char* folder : {"/usr/lib/x86_64-linux-gnu/", "/usr/lib64/", "/usr/lib/"}) {
    if (dlopen(cat(folder, library).c_str(), RTLD_LAZY) != nullptr) return;
  }
}

Diagnostic unavailable(std::string code, std::string_view what) {
  const char* cause = nullptr;
  glfwGetError(&cause);
  Diagnostic diagnostic{.severity = Severity::Unavailable,
                        .code = std::move(code),
                        .message = cat("cannot open a window: ", what)};
  if (cause != nullptr) diagnostic.notes.emplace_back(cause);
  diagnostic.notes.emplace_back(
      "`--headless --screenshot P.png` draws the window with no display, and `run`, `show` and `graph` need "
      "none");
  return diagnostic;
}

PixelSize first_size() {
  PixelSize area{1600, 900};
  float scale = 1;
  if (GLFWmonitor* monitor = glfwGetPrimaryMonitor()) {
    glfwGetMonitorWorkarea(monitor, nullptr, nullptr, &area.width, &area.height);
    // There GLFW gives a monitor's size in pixels, and takes a window's in scaled units.
    if (glfwGetPlatform() == GLFW_PLATFORM_WAYLAND) glfwGetMonitorContentScale(monitor, &scale, nullptr);
  }
  return most_of_screen(area, scale);
}

class DesktopSurface final : public Surface {
 public:
  explicit DesktopSurface(GLFWwindow* window) : window_(window) {
    glfwMakeContextCurrent(window);
    glfwSwapInterval(1);
    glfwSetWindowSizeLimits(window, 800, 500, GLFW_DONT_CARE, GLFW_DONT_CARE);
    glfwSetWindowUserPointer(window, &requests);
    glfwSetDropCallback(window, [](GLFWwindow* target, int count, const char** paths) {
      requests_of(target).dropped_files.assign(paths, paths + count);
    });
    glfwSetWindowCloseCallback(window, [](GLFWwindow* target) { requests_of(target).close = true; });
    ImGui_ImplGlfw_InitForOpenGL(window, true);
    start_renderer();
  }

  ~DesktopSurface() override {
    ImGui_ImplOpenGL3_Shutdown();
    ImGui_ImplGlfw_Shutdown();
    glfwTerminate();
  }

  void begin_frame() override {
    glfwPollEvents();
    ImGui_ImplGlfw_NewFrame();
  }

  void present() override {
    rasterize(framebuffer_size());
    glfwSwapBuffers(window_);
  }

  Result<void> capture(const std::string& path, Region region) override {
    rasterize(framebuffer_size());
    return save_framebuffer(framebuffer_size(), region, path);
  }

  bool wait(double seconds) override {
    const double start = glfwGetTime();
    glfwWaitEventsTimeout(seconds);
    return glfwGetTime() - start < seconds;
  }

  void wake() override { glfwPostEmptyEvent(); }
  void resize(PixelSize size) override { glfwSetWindowSize(window_, size.width, size.height); }
  [[nodiscard]] float scale() const override { return ImGui_ImplGlfw_GetContentScaleForWindow(window_); }

  void set_title(const std::string& title) override {
    if (title != glfwGetWindowTitle(window_)) glfwSetWindowTitle(window_, title.c_str());
  }

 private:
  static Requests& requests_of(GLFWwindow* window) {
    return *static_cast<Requests*>(glfwGetWindowUserPointer(window));
  }

  [[nodiscard]] PixelSize framebuffer_size() const {
    PixelSize size;
    glfwGetFramebufferSize(window_, &size.width, &size.height);
    return size;
  }

  GLFWwindow* window_;
};

}  // namespace

Result<std::unique_ptr<Surface>> open_desktop_window(PixelSize size) {
  if (glfwInit() == GLFW_FALSE) return std::unexpected(unavailable("no-display", "there is no display"));
  prefer_system_mesa();
  glfwWindowHint(GLFW_CONTEXT_VERSION_MAJOR, 3);
  glfwWindowHint(GLFW_CONTEXT_VERSION_MINOR, 2);
  glfwWindowHint(GLFW_OPENGL_PROFILE, GLFW_OPENGL_CORE_PROFILE);
  glfwWindowHintString(GLFW_X11_CLASS_NAME, "fusescope");
  glfwWindowHintString(GLFW_WAYLAND_APP_ID, "fusescope");
  if (size.width == 0) size = first_size();
  const auto create = [&] {
    return glfwCreateWindow(size.width, size.height, "fusescope", nullptr, nullptr);
  };
  GLFWwindow* window = create();
  if (window == nullptr) {
    // An X server without GLX, as remote desktops often are, can still show what is drawn in software.
    choose_software_egl();
    glfwWindowHint(GLFW_CONTEXT_CREATION_API, GLFW_EGL_CONTEXT_API);
    window = create();
  }
  if (window == nullptr) {
    Diagnostic failure = unavailable("no-opengl", "the display has no OpenGL 3.2");
    glfwTerminate();
    return std::unexpected(std::move(failure));
  }
  return std::make_unique<DesktopSurface>(window);
}

}  // namespace fusescope::gui
