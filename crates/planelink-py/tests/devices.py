"""Arrays on a GPU or its stand-in, with no array library but NumPy.

PLANELINK_TEST_ROUTE names the route of `planelink.OpenGL` to test. Any but "host" takes a CUDA driver.
"""

import ctypes
import functools
import os

import numpy as np

ROUTE = os.environ.get("PLANELINK_TEST_ROUTE", "host")
IS_STAND_IN = "PLANELINK_TEST_DRIVER" in os.environ
PLACES = ["cpu"] if ROUTE == "host" else ["cpu", "cuda"]
BFLOAT = 4


def pair_stand_in_with_opengl():
    """The stand-in reads its settings when it is first called."""
    if IS_STAND_IN and "uuid=" not in os.environ["PLANELINK_TEST_DRIVER"]:
        uuid = (ctypes.c_ubyte * 16)()
        gl_function("glGetUnsignedBytei_vEXT")(0x9597, 0, uuid)
        os.environ["PLANELINK_TEST_DRIVER"] += f";uuid={bytes(uuid).hex()}"


def new_context():
    import moderngl

    context = moderngl.create_context(standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1")
    pair_stand_in_with_opengl()
    return context


def gl_function(name, result=None):
    find = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
    find.restype = ctypes.c_void_p
    return ctypes.CFUNCTYPE(result)(find(name.encode()))


@functools.cache
def driver():
    library, context = ctypes.CDLL(os.environ.get("PLANELINK_CUDA_DRIVER", "libcuda.so.1")), ctypes.c_void_p()
    assert library.cuInit(0) == library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert library.cuCtxSetCurrent(context) == 0
    return library


def cuda(name, *arguments):
    words = (ctypes.c_uint64(word) if isinstance(word, int) else word for word in arguments)
    assert getattr(driver(), name)(*words) == 0, name


def fetched(array):
    """What `read` gave, as NumPy's."""
    assert isinstance(array, np.ndarray) == (ROUTE == "host")
    if ROUTE == "host":
        return array
    interface = array.__cuda_array_interface__
    copy = np.empty(interface["shape"], interface["typestr"])
    cuda("cuMemcpyDtoH_v2", copy.ctypes.data, interface["data"][0], copy.nbytes)
    return copy


class Placed:
    """A copy of a NumPy array with the same strides, on the CPU or the GPU. With `bfloat`, it is cut to 16 bits."""

    def __init__(self, array, place, bfloat=False):
        self.array = (array.view("uint32") >> 16).astype("uint16") if bfloat else array
        self.bfloat, self.shift, self.device = bfloat, 0, (2 if place == "cuda" else 1, 0)
        if place == "cuda":
            (start, end), address = np.lib.array_utils.byte_bounds(self.array), ctypes.c_uint64()
            cuda("cuMemAlloc_v2", ctypes.byref(address), end - start)
            cuda("cuMemcpyHtoD_v2", address.value, start, end - start)
            self.shift = address.value - start

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        capsule, unwrap = self.array.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
        unwrap.restype = ctypes.c_void_p
        tensor = unwrap(ctypes.py_object(capsule), b"dltensor")
        ctypes.c_int64.from_address(tensor).value += self.shift
        ctypes.c_int32.from_address(tensor + 8).value = self.device[0]
        if self.bfloat:
            ctypes.c_uint8.from_address(tensor + 20).value = BFLOAT
        return capsule


def arrangements(picture):
    """One picture of height × width × channels, in each of the orders and with each of the strides that people have."""
    padded = np.zeros((picture.shape[0] * 2, picture.shape[1] + 3, 5), picture.dtype)
    padded[::2, 3:, : picture.shape[2]] = picture
    planar = picture.transpose(2, 0, 1)
    yield from (picture, picture[None], planar, planar.copy(), planar.copy()[None], planar.copy().transpose(1, 2, 0))
    yield from (np.asfortranarray(picture), picture[::-1, ::-1].copy()[::-1, ::-1], padded[::2, 3:, : picture.shape[2]])


def in_each_type(picture, place):
    """Bytes, as each type that stands for the same picture."""
    unit = (picture / np.float32(255)).astype("float32")
    for array in (picture, picture.astype("uint16") * 257, picture.astype("int64"), unit, unit.astype("float16")):
        yield Placed(array, place)
    yield Placed(unit.astype("float64"), place)
    # Rounded, so that cutting it loses no more than a byte can show.
    yield Placed((unit.view("uint32") + 0x8000).view("float32"), place, bfloat=True)
