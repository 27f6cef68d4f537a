// The window with no display: an EGL surfaceless context on the environment's software Mesa.
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>
#include <imgui.h>
#include <imgui_impl_opengl3.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/text.h"
#include "gui/platform/opengl.h"

namespace fusescope::gui {
namespace {

class OffscreenSurface final : public Surface {
 public:
  explicit OffscreenSurface(PixelSize size) : size_(size) {
    // What the renderer will say of itself, so that frames are built the same before it starts.
    ImGui::GetIO().BackendFlags |=
        ImGuiBackendFlags_RendererHasTextures | ImGuiBackendFlags_RendererHasVtxOffset;
  }

  ~OffscreenSurface() override {
    if (!rendering_) return;
    ImGui_ImplOpenGL3_Shutdown();
    eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglTerminate(display_);
  }

  void begin_frame() override {
    ImGuiIO& io = ImGui::GetIO();
    io.DisplaySize = {static_cast<float>(size_.width), static_cast<float>(size_.height)};
    io.DeltaTime = 1.0F / 60;
  }

  void present() override {}

  Result<void> capture(const std::string& path, Region region) override {
    if (!rendering_ && !start_opengl()) {
      return std::unexpected(Diagnostic{
          .severity = Severity::Unavailable,
          .code = "no-opengl",
          .message = cat("cannot take a screenshot: EGL gave no context (error ", eglGetError(), ")"),
          .notes = {"it is drawn by the package `mesalib` of fusescope's environment"}});
    }
    const ImVec2 drawn = ImGui::GetDrawData()->DisplaySize;
    const PixelSize size{static_cast<int>(drawn.x), static_cast<int>(drawn.y)};
    glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, size.width, size.height);
    rasterize(size);
    return save_framebuffer(size, region, path);
  }

  bool wait(double seconds) override {
    std::unique_lock lock(mutex_);
    woken_changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return woken_; });
    return std::exchange(woken_, false);
  }

  void wake() override {
    const std::scoped_lock lock(mutex_);
    woken_ = true;
    woken_changed_.notify_one();
  }

  void resize(PixelSize size) override { size_ = size; }

 private:
  bool start_opengl() {
    // One renderer on every machine, so that a script's pictures are the same everywhere.
    choose_software_egl();
    display_ = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, EGL_DEFAULT_DISPLAY, nullptr);
    if (!eglInitialize(display_, nullptr, nullptr) || !eglBindAPI(EGL_OPENGL_API)) return false;
    constexpr std::array<EGLint, 5> version = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 2,
                                               EGL_NONE};
    EGLContext context = eglCreateContext(display_, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, version.data());
    if (context == EGL_NO_CONTEXT || !eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context)) {
      return false;
    }
    GLuint framebuffer = 0;
    GLuint colors = 0;
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glGenRenderbuffers(1, &colors);
    glBindRenderbuffer(GL_RENDERBUFFER, colors);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, colors);
    start_renderer();
    rendering_ = true;
    return true;
  }

  PixelSize size_;
  EGLDisplay display_ = EGL_NO_DISPLAY;
  bool rendering_ = false;
  std::mutex mutex_;
  std::condition_variable woken_changed_;
  bool woken_ = false;
};

}  // namespace

std::unique_ptr<Surface> make_offscreen_surface(PixelSize size) {
  return std::make_unique<OffscreenSurface>(size);
}

}  // namespace fusescope::gui
