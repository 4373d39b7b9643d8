"""`planelink.OpenGL`, on moderngl and MuJoCo as they come from PyPI."""

import ctypes
import gc
import os
import threading

import moderngl
import numpy as np
import planelink
import pytest
from devices import (
    PLACES,
    ROUTE,
    Placed,
    arrangements,
    fetched,
    gl_function,
    in_each_type,
    new_context,
    pair_stand_in_with_opengl,
)
from numpy.testing import assert_allclose, assert_array_equal

FRAMES = int(os.environ.get("PLANELINK_TEST_FRAMES", "12"))
WIDTH, HEIGHT = SIZE = 13, 7
TYPES = {"f1": "uint8", "f2": "float16", "f4": "float32", "nu2": "uint16", "u1": "uint8", "u4": "uint32", "i4": "int32"}
SRGB8_ALPHA8 = 0x8C43
VERTEX = """#version 330
uniform float turn;
out vec3 shade;
void main() {
    float angle = turn + 2.1 * gl_VertexID;
    shade = vec3(equal(ivec3(gl_VertexID), ivec3(0, 1, 2)));
    gl_Position = vec4(cos(angle), sin(angle), 0.9 * sin(3 * angle), 1);
}"""
FRAGMENT = "#version 330\nin vec3 shade; out vec4 colour; void main() { colour = vec4(shade, 0.5); }"
WORLD = """<mujoco><worldbody>
<light pos="0 0 3"/><geom type="plane" size="1 1 .1"/>
<camera name="front" pos="0 -2 1" xyaxes="1 0 0 0 1 2"/><camera name="above" pos="0 0 3"/>
<body pos="0 0 1"><joint axis="0 1 0"/><geom type="box" size=".3 .1 .1" pos=".3 0 0" rgba="1 .3 0 1"/></body>
</worldbody></mujoco>"""


@pytest.fixture
def gl(context):
    with planelink.OpenGL(route=ROUTE) as gl:
        yield gl


def noise(seed, channels=4, dtype="uint8"):
    numbers = np.random.default_rng(seed).integers(0, 256, (HEIGHT, WIDTH, channels))
    return (numbers / 7 - 9 if dtype.startswith("float") else numbers * 16777259 - 5).astype(dtype)


def texture_of(context, picture, kind="f1", **options):
    return context.texture(SIZE, picture.shape[2], picture.tobytes(), dtype=kind, **options)


def read_back(image, channels=4, element="uint8", **options):
    return np.frombuffer(image.read(**options), element).reshape(image.height, image.width, channels)


@pytest.mark.parametrize("samples", [0, 4])
def test_moderngl_frames_equal_its_own_read_back(context, gl, samples):
    size = (161, 91)
    colour, depth = context.texture(size, 4, samples=samples), context.depth_texture(size, samples=samples)
    drawn, screen = context.framebuffer(colour, depth), context.texture(size, 4)
    resolved = context.simple_framebuffer(size) if samples else drawn
    program = context.program(vertex_shader=VERTEX, fragment_shader=FRAGMENT)
    triangle = context.vertex_array(program, [])
    context.enable(moderngl.DEPTH_TEST)
    drawn.use()
    for number in range(FRAMES if not samples else 5):
        program["turn"] = number / 10
        drawn.clear(0.1, 0.2, number % 256 / 255)
        triangle.render(vertices=3)
        arrays = gl.read(colour.glo), gl.read(depth.glo) if number % 2 else gl.read_framebuffer(drawn.glo, depth=True)
        gl.write(screen.glo, arrays[0], flip=True)
        if samples:
            context.copy_framebuffer(resolved, drawn)
        expected = read_back(resolved, components=4)
        assert len(np.unique(expected[..., 0])) > 50
        assert_array_equal(fetched(arrays[0]), expected)
        assert_array_equal(read_back(screen), expected[::-1])
        # A driver can round 24 bits to a float in two ways.
        assert_allclose(
            fetched(arrays[1]), read_back(resolved, 1, "float32", components=1, attachment=-1, dtype="f4"), 0, 2**-23
        )


def test_mujoco_frames_equal_its_own_read_back():
    os.environ["MUJOCO_GL"] = "egl"
    import mujoco

    model = mujoco.MjModel.from_xml_string(WORLD)
    data, rect, depth = mujoco.MjData(model), (0, 0, 160, 120), np.empty((120, 160), "float32")
    with mujoco.Renderer(model, 120, 160) as renderer:
        pair_stand_in_with_opengl()
        drawing = renderer._mjr_context
        with planelink.OpenGL(route=ROUTE) as gl:

            def cameras():
                for name in ("front", "above"):
                    renderer.update_scene(data, name)
                    expected.append(renderer.render())
                    yield drawing.offFBO

            for number in range(FRAMES):
                mujoco.mj_step(model, data, 20)
                expected = []
                if number % 100 == 0:
                    assert_array_equal(fetched(gl.read_framebuffer(cameras(), rect=rect, flip=True))[..., :3], expected)
                    assert not np.array_equal(*expected)
                renderer.update_scene(data, "front")
                mujoco.mjr_render(mujoco.MjrRect(*rect), renderer.scene, drawing)
                arrays = [gl.read_framebuffer(drawing.offFBO, depth=part, rect=rect, flip=True) for part in (0, 1)]
                mujoco.mjr_readPixels(None, depth, mujoco.MjrRect(*rect), drawing)
                assert_array_equal(fetched(arrays[0])[..., :3], renderer.render())
                assert_array_equal(fetched(arrays[1])[..., 0], depth[::-1])
                assert len(np.unique(depth)) > 50


@pytest.mark.parametrize("kind", TYPES)
def test_every_format_keeps_its_values(context, gl, kind):
    for channels in (1, 2, 3, 4):
        picture, other = (noise(seed, channels, TYPES[kind]) for seed in (1, 2))
        texture = texture_of(context, picture, kind)
        assert_array_equal(fetched(gl.read(texture.glo)), picture, strict=True)
        # OpenGL draws to few formats of three channels.
        if channels != 3 or kind == "f1":
            gl.write(texture.glo, Placed(other, PLACES[-1]))
            assert_array_equal(read_back(texture, channels, TYPES[kind]), other)


def test_values_are_the_stored_ones_whatever_the_texture_says(context, gl):
    picture = noise(1)
    encoded, swizzled, layered = (
        texture_of(context, picture, internal_format=SRGB8_ALPHA8),
        texture_of(context, picture),
        context.texture_array((*SIZE, 2), 4, noise(2).tobytes() + picture.tobytes()),
    )
    swizzled.swizzle = "BGR1"
    for texture, options in ((encoded, {}), (swizzled, {}), (layered, {"layer": 1})):
        assert_array_equal(fetched(gl.read(texture.glo, **options)), picture)
        gl.write(texture.glo, ~picture, **options)
        assert texture.read()[-picture.size :] == (~picture).tobytes()
    swizzled.swizzle = "RGBA"
    swizzled.build_mipmaps()
    assert fetched(gl.read(swizzled.glo, mip_level=1)).tobytes() == swizzled.read(level=1)


def test_a_read_flips_converts_and_makes_planar(context, gl):
    picture = noise(1)
    name, unit = texture_of(context, picture).glo, picture / np.float32(255)
    assert_array_equal(fetched(gl.read(name, flip=True, planar=True)), picture[::-1].transpose(2, 0, 1))
    assert_array_equal(fetched(gl.read(np.uint32(name), rect=(2, 1, 5, 3), flip=True)), picture[3:0:-1, 2:7])
    assert_allclose(fetched(gl.read(name, dtype=np.float32)), unit, 0, 1e-7, strict=True)
    assert_allclose(fetched(gl.read(name, dtype="half")), unit.astype("float16"), 0, 5e-4, strict=True)
    assert_allclose(fetched(gl.read(name, nchw=True)), unit[None, ..., :3].transpose(0, 3, 1, 2), 0, 1e-7, strict=True)
    bright = texture_of(context, np.full((HEIGHT, WIDTH, 4), [-1, 0.2, 7, np.nan], "float32"), "f4")
    assert_array_equal(fetched(gl.read(bright.glo, dtype="uint8"))[0, 0], [0, 51, 255, 0])


def test_several_cameras_make_a_batch(context, gl):
    pictures = np.stack([noise(seed, 3) for seed in range(70)])
    textures = [texture_of(context, picture) for picture in pictures]
    names = [texture.glo for texture in textures]
    assert_array_equal(fetched(gl.read(names)), pictures)
    assert_array_equal(fetched(gl.read(names[:1])), pictures[:1], strict=True)
    gl.write(names[::-1], gl.read(np.array(names), nchw="float16"))
    assert_array_equal([read_back(texture, 3) for texture in textures], pictures[::-1])


@pytest.mark.parametrize("place", PLACES)
def test_a_write_takes_any_order_strides_and_type(context, gl, place):
    picture, target = noise(1), context.texture(SIZE, 4)
    renderbuffer = context.simple_framebuffer(SIZE)
    for array in [*(Placed(array, place) for array in arrangements(picture)), *in_each_type(picture, place)]:
        target.write(bytes(picture.size))
        gl.write(target.glo, array)
        assert_array_equal(read_back(target), picture)
    gl.write_framebuffer(renderbuffer.glo, Placed(picture[..., 0] > 99, place), keep_alpha=False)
    gl.write_framebuffer(renderbuffer.glo, Placed(picture[:2, :3], place), rect=(4, 5, 3, 2))
    expected = np.where(picture[..., :1] > 99, 255, [0, 0, 0, 255])
    expected[5:, 4:7] = picture[:2, :3]
    assert_array_equal(read_back(renderbuffer, components=4), expected)


@pytest.mark.parametrize("place", PLACES)
def test_writes_that_follow_closely_keep_their_own_pictures(context, gl, place):
    pictures = [noise(seed) for seed in range(100)]
    arrays, textures = [Placed(picture, place) for picture in pictures], [context.texture(SIZE, 4) for _ in pictures]
    for texture, array in zip(textures, arrays, strict=True):
        gl.write(texture.glo, array)
    assert_array_equal([read_back(texture) for texture in textures], pictures)


@pytest.mark.parametrize("options", [{}, {"internal_format": SRGB8_ALPHA8}])
def test_a_tensor_goes_back_with_alpha_kept(context, gl, options):
    picture = noise(1)
    source, fresh = texture_of(context, picture, **options), texture_of(context, picture * 0, **options)
    inverted = 1 - fetched(gl.read(source.glo, nchw=True))
    for texture, choice, alpha in ((source, {}, picture[..., 3]), (fresh, {}, 0), (source, {"keep_alpha": False}, 255)):
        gl.write(texture.glo, inverted, **choice)
        assert_array_equal(read_back(texture)[..., :3], ~picture[..., :3])
        assert_array_equal(read_back(texture)[..., 3], alpha)


def test_arrays_outlive_later_reads_and_the_context():
    context, pictures = new_context(), [noise(seed) for seed in range(80)]
    with planelink.OpenGL(route=ROUTE) as gl:
        texture, kept = context.texture(SIZE, 4), []
        for picture in pictures:
            texture.write(picture)
            kept.append(gl.read(texture.glo))
            gl.read(texture.glo, flip=True)
    with pytest.raises(planelink.InvalidError, match="has been closed"):
        gl.read(texture.glo)
    context.release()
    gc.collect()
    assert_array_equal([fetched(array) for array in kept], pictures)


def test_the_state_is_left_as_it_was(context, gl):
    def state():
        # The program, the active unit, unit 0's texture, sampler, storage buffer and image, and both framebuffers.
        numbers = [integer(name) for name in (0x8B8D, 0x84E0, 0x90D3, 0x8CA6, 0x8CAA, 0x85B5)]
        gl_function("glActiveTexture")(0x84C0)
        numbers += [integer(0x8069), integer(0x8919), integer(0x90D3, 0), integer(0x90D4, 0), integer(0x8F3A, 0)]
        gl_function("glActiveTexture")(numbers[1])
        return numbers

    def integer(*what):
        value = ctypes.c_int()
        gl_function("glGetIntegeri_v" if what[1:] else "glGetIntegerv")(*what, ctypes.byref(value))
        return value.value

    picture, bound = noise(1), context.texture(SIZE, 4)
    source, target = texture_of(context, picture), context.simple_framebuffer(SIZE)
    context.simple_framebuffer(SIZE).use()
    context.vertex_array(context.program(vertex_shader=VERTEX, fragment_shader=FRAGMENT), []).render(vertices=3)
    context.buffer(reserve=1024).bind_to_storage_buffer(0, offset=256, size=256)
    for step in (bound.use, bound.bind_to_image, context.sampler().use):
        step(0)
    context.texture(SIZE, 1).use(5)
    before = state()
    gl.write_framebuffer(target.glo, gl.read(source.glo))
    assert state() == before and 0 not in before
    assert_array_equal(read_back(target, components=4), picture)


def test_another_context_or_thread_is_refused(context, gl):
    name, errors = context.texture(SIZE, 4).glo, []

    def refuse():
        for call in (lambda: gl.read(name), lambda: gl.write(name, noise(1)), planelink.OpenGL):
            try:
                call()
            except planelink.InvalidError as error:
                errors.append(str(error))

    thread = threading.Thread(target=refuse)
    thread.start()
    thread.join()
    other = new_context()
    refuse()
    other.release()
    context.__enter__()
    assert len(errors) == 5 and all("current on this thread" in error for error in errors)
    assert gl.read(name).shape == (HEIGHT, WIDTH, 4)


def test_bad_arguments_are_named(context, gl):
    texture, depth = context.texture(SIZE, 4), context.depth_texture(SIZE)
    name, framebuffer, counts = texture.glo, context.framebuffer(texture), context.texture(SIZE, 1, dtype="u4")
    for call, words in [
        (lambda: gl.read(999), "999 is not the name of a texture"),
        (lambda: gl.read(-1), "-1 is not an OpenGL name"),
        (lambda: gl.read(texture), "such as moderngl's `glo`"),
        (lambda: gl.read([]), "the batch is empty"),
        (lambda: gl.read([name, depth.glo]), "picture 1 of the batch has another size or format"),
        (lambda: gl.read(name, rect=(1, 0, WIDTH, 1 << 30)), "are not within an image of 13x7"),
        (lambda: gl.read(name, rect=(0, -1, 1, 1)), "count from 0"),
        (lambda: gl.read(name, mip_level=3), "has no level 3"),
        (lambda: gl.read(name, dtype="complex64"), "dtype takes"),
        (lambda: gl.read(counts.glo, dtype="float32"), "do not suit"),
        (lambda: gl.read(name, nchw=True, dtype="uint8"), "nchw sets the type"),
        (lambda: gl.read_framebuffer(framebuffer.glo, depth=True), "has no depth"),
        (
            lambda: gl.write(name, noise(1)[1:]),
            r"is \[6, 13, 4\], but the heights and widths to fill are \[\[7, 13\]\]",
        ),
        (lambda: gl.write(name, np.zeros(3)), "is not a picture"),
        (lambda: gl.write(name, noise(1).astype("complex64")), "cannot be made of complex64"),
        (lambda: gl.write(depth.glo, noise(1, 1)), "not to depth"),
        (lambda: planelink.OpenGL(route="fast"), "is not a route"),
    ]:
        with pytest.raises((planelink.Error, TypeError), match=words):
            call()


def test_the_fastest_route_is_taken_and_explained(context):
    with planelink.OpenGL() as gl:
        assert (gl.route, gl.device) == (("host", "cpu") if ROUTE == "host" else ("registration", "cuda:0"))
        assert gl.explain().count("\n  not ") == (2 if ROUTE == "host" else 0)
