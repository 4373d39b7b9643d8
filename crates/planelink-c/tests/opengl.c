// Runs frames between OpenGL's images through the C API, and checks them. It needs EGL.
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>
#include <planelink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(holds) \
    if (!(holds)) fprintf(stderr, "line %d: %s: %s\n", __LINE__, #holds, planelink_last_error()), exit(1)
#define OK(call) REQUIRE((call) == PLANELINK_OK)

enum { WIDTH = 8, HEIGHT = 4, KINDS = 4 };

static void *get_function(const char *name, void *user) {
    (void)user;
    return (void *)eglGetProcAddress(name);
}

static planelink_result add_one(void *plane, const planelink_host_frame *frame) {
    planelink_host_plane both = {.struct_size = sizeof both};
    OK(planelink_host_frame_output(frame, *(planelink_plane *)plane, &both));
    for (size_t y = 0; y < HEIGHT; y++)
        for (size_t x = 0; x < 4 * WIDTH; x++) ((unsigned char *)both.data)[y * both.pitch + x]++;
    return PLANELINK_OK;
}

int main(void) {
    planelink_opengl_device_desc desc = {.struct_size = sizeof desc, .get_function = get_function};
    planelink_device *device;
    REQUIRE(planelink_opengl_device_create(&desc, &device) == PLANELINK_ERROR_INVALID);
    EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
    REQUIRE(eglInitialize(display, NULL, NULL) && eglBindAPI(EGL_OPENGL_API));
    REQUIRE(eglMakeCurrent(display, NULL, NULL, eglCreateContext(display, NULL, NULL, NULL)));
    OK(planelink_opengl_device_create(&desc, &device));

    GLuint texture, renderbuffer, framebuffer;
    glCreateTextures(GL_TEXTURE_2D, 1, &texture);
    glTextureStorage2D(texture, 2, GL_RGBA8, 2 * WIDTH, 2 * HEIGHT);
    glCreateRenderbuffers(1, &renderbuffer);
    glNamedRenderbufferStorage(renderbuffer, GL_RGBA8, WIDTH, HEIGHT);
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT1, GL_RENDERBUFFER, renderbuffer);
    planelink_resource *images[KINDS];
    planelink_opengl_texture_desc level = {.struct_size = sizeof level, .name = texture, .mip_level = 1};
    planelink_opengl_framebuffer_desc part = {.struct_size = sizeof part, .name = framebuffer, .attachment = 1};
    OK(planelink_opengl_wrap_texture(device, &level, &images[0]));
    OK(planelink_opengl_shared_texture(device, PLANELINK_FORMAT_RGBA8_UNORM, WIDTH, HEIGHT, &images[1]));
    OK(planelink_opengl_wrap_renderbuffer(device, renderbuffer, &images[2]));
    OK(planelink_opengl_wrap_framebuffer(device, &part, &images[3]));

    planelink_link *link;
    planelink_plane plane;
    planelink_work *work;
    planelink_plane_desc both = {.struct_size = sizeof both, .name = "both", .access = PLANELINK_ACCESS_READ_WRITE,
                                 .format = PLANELINK_FORMAT_RGBA8_UNORM, .width = WIDTH, .height = HEIGHT};
    planelink_host_callback_desc callback = {
        .struct_size = sizeof callback, .planes = &plane, .plane_count = 1, .callback = add_one, .user_data = &plane};
    OK(planelink_device_link(device, NULL, &link));
    OK(planelink_link_plane(link, &both, &plane));
    OK(planelink_link_host_callback(link, &callback, &work));
    for (int kind = 0; kind < KINDS; kind++) {
        planelink_opengl_texture_info info = {.struct_size = sizeof info};
        OK(planelink_opengl_texture_describe(images[kind], &info));
        REQUIRE(info.format == both.format && info.width == WIDTH && info.height == HEIGHT);
        if (kind < 2) glFramebufferTexture(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, info.name, kind == 0);
        else glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, info.name);
        glClearColor(kind / 255.0f, 0, 0, 0);
        glClear(GL_COLOR_BUFFER_BIT);

        planelink_binding binding = {.struct_size = sizeof binding, .plane = plane, .resource = images[kind]};
        planelink_frame_id frame;
        OK(planelink_link_submit(link, work, &binding, 1, &frame));
        unsigned char texels[WIDTH * HEIGHT][4], wanted[4] = {(unsigned char)(kind + 1), 1, 1, 1};
        glReadPixels(0, 0, WIDTH, HEIGHT, GL_RGBA, GL_UNSIGNED_BYTE, texels);
        for (int at = 0; at < WIDTH * HEIGHT; at++) REQUIRE(memcmp(texels[at], wanted, 4) == 0);
        planelink_resource_destroy(images[kind]);
    }
    planelink_work_destroy(work);
    planelink_link_destroy(link);
    planelink_device_destroy(device);
    REQUIRE(glGetError() == GL_NO_ERROR);
    puts("OpenGL's frames are right");
    return 0;
}
