//! `planelink.connect` and `planelink.Link`.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, TryLockError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use planelink::{
    Access, Format,
    publish::{self, Consumer, ConsumerOptions, Mode},
};
use pyo3::{
    prelude::*,
    types::{PyDict, PyMapping, PyString},
};

use crate::{
    arrays::{InUse, Type},
    device::Device,
    errors::{invalid, raised},
    frame::Frame,
    held::Held,
    layout::format_name,
    plane::PlaneInfo,
};

/// What ends a wait early: a signal handler's exception, or `close` from a handler or another thread.
#[derive(Default)]
struct Interruption {
    exception: Mutex<Option<PyErr>>,
    closed: AtomicBool,
}

impl Interruption {
    fn exception(&self) -> MutexGuard<'_, Option<PyErr>> {
        self.exception.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_come(&self) -> bool {
        if let Some(Err(exception)) = Python::try_attach(|py| py.check_signals()) {
            *self.exception() = Some(exception);
            return true;
        }
        self.closed.load(Ordering::SeqCst)
    }

    fn explain(&self, error: planelink::Error) -> PyErr {
        let exception = self.exception().take();
        exception.unwrap_or_else(|| raised(error))
    }
}

pub enum Timeout {
    Usual,
    Given(Option<Duration>),
}

impl Timeout {
    fn given(seconds: &Bound<'_, PyAny>) -> PyResult<Self> {
        let limit =
            |seconds| Duration::try_from_secs_f64(seconds).map_err(|_| invalid(format!("{seconds} is not a timeout")));
        seconds
            .extract::<Option<f64>>()?
            .filter(|seconds| *seconds != f64::INFINITY)
            .map(limit)
            .transpose()
            .map(Self::Given)
    }
}

/// Connects to the link that a renderer has published as `name`.
///
/// nchw: True, "float32" or "float16", to make each plane a dense 1 × channels × height × width tensor, without alpha.
/// read_only: promise to write nothing. The renderer's textures stay as they are, and its outputs are left out.
/// planar: True or False for all planes, or the names of some, to lay them out as channels × height × width.
/// convert: for some planes, the format to see them in: "rgba16float", "rgba32float" or "r32float".
/// host: take the planes in host memory, for NumPy, even from a renderer that could share the GPU's.
/// stream: the handle of the stream on which arrays from `__cuda_array_interface__` will be used.
/// timeout: the seconds to wait for the renderer to publish, to answer, or to draw a frame. None has no limit.
///     Unless it is given, the first two have 10 seconds and a frame has no limit.
#[pyfunction]
#[pyo3(
    signature = (name, *, planar = None, convert = None, host = false, stream = None, timeout = Timeout::Usual, nchw = None, read_only = false),
    text_signature = "(name, *, planar=None, convert=None, host=False, stream=None, timeout=..., nchw=None, read_only=False)"
)]
#[allow(clippy::too_many_arguments, reason = "Python gives them by name")]
pub fn connect(
    py: Python<'_>,
    name: &str,
    planar: Option<&Bound<'_, PyAny>>,
    convert: Option<&Bound<'_, PyMapping>>,
    host: bool,
    stream: Option<isize>,
    #[pyo3(from_py_with = Timeout::given)] timeout: Timeout,
    nchw: Option<&Bound<'_, PyAny>>,
    read_only: bool,
) -> PyResult<Link> {
    let interruption = Arc::<Interruption>::default();
    let watched = interruption.clone();
    let options = ConsumerOptions::new().host(host).interrupt(move || watched.has_come());
    let options = if let Timeout::Given(limit) = timeout { options.timeout(limit) } else { options };
    let options = with_formats(with_planar(options, planar)?, convert)?;
    let element =
        Type::of_tensors(nchw)?.map(|named| if named == Type::F16 { Format::R16Float } else { Format::R32Float });
    let options = options.nchw(element).read_only(read_only);

    let consumer = py.detach(|| Consumer::connect(name, options)).map_err(|error| interruption.explain(error))?;
    let mut device = Device { context: consumer.context().cloned(), chosen_stream: None };
    device.chosen_stream = stream.map(|stream| device.stream(Some(stream))).transpose()?;
    Ok(Link {
        name: name.to_owned(),
        mode: if consumer.mode() == Mode::EveryFrame { "every-frame" } else { "latest-frame" },
        route: consumer.route().to_string(),
        planes: consumer
            .planes()
            .iter()
            .filter(|plane| !(read_only && plane.access == Access::Write))
            .cloned()
            .collect(),
        in_use: Arc::default(),
        device,
        interruption,
        open: Mutex::new(Some(Open { consumer, frame: None })),
    })
}

fn with_planar(options: ConsumerOptions, planar: Option<&Bound<'_, PyAny>>) -> PyResult<ConsumerOptions> {
    let Some(planar) = planar else { return Ok(options) };
    if let Ok(all) = planar.extract() {
        return Ok(options.all_planar(all));
    }
    if planar.is_instance_of::<PyString>() {
        return Ok(options.planar(planar.extract::<String>()?));
    }
    planar.try_iter()?.try_fold(options, |options, name| Ok(options.planar(name?.extract::<String>()?)))
}

fn with_formats(options: ConsumerOptions, convert: Option<&Bound<'_, PyMapping>>) -> PyResult<ConsumerOptions> {
    let Some(convert) = convert else { return Ok(options) };
    convert.items()?.iter().try_fold(options, |options, item| {
        let (plane, wanted): (String, String) = item.extract()?;
        let format = Format::ALL.iter().find(|format| format_name(**format).eq_ignore_ascii_case(&wanted));
        let unknown =
            || invalid(format!("\"{wanted}\" is not a format; convert to rgba16float, rgba32float or r32float"));
        Ok(options.convert(plane, *format.ok_or_else(unknown)?))
    })
}

/// A connection to a published link. Iterating it gives frames until the renderer closes the link.
#[pyclass(module = "planelink", frozen)]
pub struct Link {
    /// The name that it was published as.
    #[pyo3(get)]
    name: String,
    /// "every-frame" or "latest-frame".
    #[pyo3(get)]
    mode: &'static str,
    /// How frames travel, such as "buffer+semaphore".
    #[pyo3(get)]
    route: String,
    planes: Arc<[publish::PlaneInfo]>,
    device: Device,
    in_use: Arc<InUse>,
    interruption: Arc<Interruption>,
    /// Locked during a wait. Nobody blocks on it, since a signal handler may run on the waiting thread.
    open: Mutex<Option<Open>>,
}

struct Open {
    consumer: Consumer,
    frame: Option<Arc<Held>>,
}

impl Link {
    fn try_open(&self) -> Option<MutexGuard<'_, Option<Open>>> {
        match self.open.try_lock() {
            Ok(open) => Some(open),
            Err(TryLockError::Poisoned(open)) => Some(open.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// If a wait is under way, it notices and closes the link itself.
    fn shut(&self, py: Python<'_>, failure: Option<&str>) -> PyResult<()> {
        self.interruption.closed.store(true, Ordering::SeqCst);
        let Some(Open { consumer, frame }) = self.try_open().and_then(|mut open| open.take()) else { return Ok(()) };
        let finished = frame.map_or(Ok(()), |frame| frame.finish(py, failure));
        py.detach(|| drop(consumer));
        self.in_use.sweep();
        finished
    }

    fn take_frame(&self, py: Python<'_>) -> PyResult<Option<Arc<Held>>> {
        let mut open =
            self.try_open().ok_or_else(|| invalid("another thread is waiting for this link's next frame"))?;
        let Some(Open { consumer, frame }) = &mut *open else { return Ok(None) };
        frame.take().map_or(Ok(()), |frame| frame.finish(py, None))?;
        self.in_use.sweep();
        match py.detach(|| consumer.next_frame()) {
            Ok(next) => *frame = next.map(|next| Arc::new(Held::new(next, self.device.clone()))),
            Err(error)
                if error.kind() == planelink::ErrorKind::Cancelled && self.interruption.exception().is_none() => {}
            Err(error) => return Err(self.interruption.explain(error)),
        }
        Ok(frame.clone())
    }
}

#[pymethods]
impl Link {
    /// Where the planes are: "cpu", or a GPU such as "cuda:0".
    #[getter]
    fn device(&self) -> String {
        self.device.name()
    }

    /// The planes of every frame, by name.
    #[getter]
    fn planes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let planes = PyDict::new(py);
        self.planes.iter().try_for_each(|plane| planes.set_item(&plane.name, PlaneInfo(plane.clone())))?;
        Ok(planes)
    }

    /// Leaves, so that another consumer can connect. It ends any thread's loop.
    ///
    /// A frame that has not been released fails, since it may be half written.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.shut(py, Some("it closed the link without releasing the frame"))
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Frame>> {
        let held = self.take_frame(py);
        if self.interruption.closed.load(Ordering::SeqCst) {
            return self.shut(py, Some("the link was closed")).and(held).map(|_| None);
        }
        Ok(held?.map(|held| Frame { held, planes: self.planes.clone(), in_use: self.in_use.clone() }))
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    /// Releases the frame in hand, or after an exception fails it.
    #[pyo3(signature = (_kind, error, _traceback, /), text_signature = "($self, kind, error, traceback, /)")]
    fn __exit__(
        &self,
        _kind: &Bound<'_, PyAny>,
        error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        if error.is_none() {
            return self.shut(error.py(), None);
        }
        // The user's own exception matters more than one from leaving.
        let _ = self.shut(error.py(), Some(&format!("{error:?}")));
        Ok(())
    }

    fn __repr__(&self) -> String {
        format!("<planelink.Link {:?}: {}, {} on {}>", self.name, self.mode, self.route, self.device.name())
    }
}

impl Drop for Link {
    /// Nothing tells whether the loop ended well, so the frame in hand is not trusted.
    fn drop(&mut self) {
        Python::try_attach(|py| self.shut(py, Some("it dropped the link without closing it")));
    }
}
