//! The device that calls run on.

use crate::{Error, Level, PROGRAM, Result, Tuning, progress::Meter, queue::Queue};
use ferrowarp_host::{Context, Priority, Properties, Stream};
use std::{iter, sync::Arc};

/// Roughly how many multiply-adds the simulator makes in a minute.
const SIMULATED_PER_MINUTE: f64 = 6e9;

/// The longest job that the simulator takes without having been asked for.
const PATIENCE_MINUTES: f64 = 3.0;

/// A GPU or the simulator. Clones share it, and any thread may use it.
///
/// ```
/// let device = ferrowarp::Device::auto()?;
/// println!("running on {}", device.properties().name);
/// # Ok::<(), ferrowarp::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    context: Context,
    /// For bulk work that runs beside a critical path on the main stream.
    background: Stream,
    level: Level,
    tuning: Arc<Tuning>,
    refuses_long_jobs: bool,
    meter: Option<Arc<Meter>>,
    /// The other devices that share work on host arrays. They have no peers of their own.
    peers: Option<Arc<[Device]>>,
}

impl Device {
    /// Opens GPU number `ordinal`.
    pub fn gpu(ordinal: u32) -> Result<Self> {
        Self::new(Context::gpu(ordinal)?)
    }

    /// A new simulated device, which runs the same kernels on the CPU, however long they take.
    /// It looks for races in your own kernels, and not in those of the library.
    pub fn simulator() -> Self {
        let context = Context::simulator();
        context.trust(&PROGRAM);
        Self::new(context).expect("a simulated stream can always be made")
    }

    /// GPU 0, or the simulator where there is no driver or no GPU. A driver that fails is an error.
    /// A simulator chosen this way refuses long jobs with [`Error::TooSlow`].
    pub fn auto() -> Result<Self> {
        match Context::gpu(0) {
            Err(error) if error.is_absence() => {
                Ok(Self { refuses_long_jobs: true, ..Self::simulator() })
            }
            context => Self::new(context?),
        }
    }

    /// The library on an open context.
    pub fn new(context: Context) -> Result<Self> {
        Ok(Self {
            background: context.new_stream(Priority::Low)?,
            level: context.properties().level,
            tuning: Arc::default(),
            refuses_long_jobs: false,
            meter: None,
            peers: None,
            context,
        })
    }

    /// The same device, using no kernels above the tier `level`.
    pub fn with_tier(self, level: Level) -> Self {
        self.each(|device| Self { level: level.min(device.properties().level), ..device })
    }

    /// The same device with other thresholds.
    pub fn with_tuning(self, tuning: Tuning) -> Self {
        let tuning = Arc::new(tuning);
        self.each(|device| Self { tuning: tuning.clone(), ..device })
    }

    /// The same device, on which this handle and its clones hold at most `bytes` of arrays and
    /// workspace together. Each peer gets a limit of that size too. A call on host arrays that
    /// needs more streams them through what there is.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::{Array1, Array2}};
    /// let gpu = Device::auto()?.with_memory_limit(60_000);
    /// let a = Array2::<f64>::eye(100) * 2.0; // 80,000 bytes
    /// assert!(gpu.upload(&a).is_err());
    /// assert_eq!(gpu.solve(&a, &Array1::ones(100))?, Array1::from_elem(100, 0.5));
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn with_memory_limit(self, bytes: usize) -> Self {
        self.each(|device| {
            let context = device.context.with_memory_limit(bytes);
            Self { background: context.adopt(device.background), context, ..device }
        })
    }

    /// The same device for one long job, which calls `report` with the share that is done, from 0
    /// to 1. The share is an estimate, and grows between the products that a factorisation, a solve
    /// or a streamed product is made of, and between the runs of a streamed batch. Calls then wait
    /// for all but the last of their work.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::Array2};
    /// let gpu = Device::auto()?.with_progress(|share| eprintln!("{:.0}%", 100.0 * share));
    /// gpu.inv(&Array2::<f64>::eye(100))?;
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn with_progress(self, report: impl Fn(f64) + Send + Sync + 'static) -> Self {
        let meter = Arc::new(Meter::new(report));
        self.each(|device| Self { meter: Some(meter.clone()), ..device })
    }

    pub(crate) fn meter(&self) -> Option<&Meter> {
        self.meter.as_deref()
    }

    /// This device together with `peer`. Factorisations, products and batches of host arrays are
    /// shared among them. Device arrays, and the calls on them, stay on the first.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::Array2};
    /// let both = Device::auto()?.with_peer(Device::auto()?);
    /// assert_eq!(both.members().count(), 2);
    /// assert_eq!(both.lu(&(Array2::<f64>::eye(40) * -1.0))?.det()?, 1.0);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn with_peer(self, peer: Device) -> Self {
        let peers = self.members().skip(1).chain(peer.members()).map(Self::alone).collect();
        Self { peers: Some(peers), ..self }
    }

    /// This device, and then its peers.
    pub fn members(&self) -> impl Iterator<Item = &Device> {
        iter::once(self).chain(self.peers.as_deref().unwrap_or_default())
    }

    pub(crate) fn has_peers(&self) -> bool {
        self.peers.is_some()
    }

    /// This device without its peers.
    pub fn alone(&self) -> Self {
        Self { peers: None, ..self.clone() }
    }

    /// Makes `change` to this device and to each peer.
    fn each(self, change: impl Fn(Self) -> Self) -> Self {
        let peers = self.peers.as_ref().map(|peers| peers.iter().cloned().map(&change).collect());
        Self { peers, ..change(self) }
    }

    /// The tier of the kernels in use.
    pub fn tier(&self) -> Level {
        self.level
    }

    /// The thresholds in use.
    pub fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    /// What the device is and can do.
    pub fn properties(&self) -> &Properties {
        self.context.properties()
    }

    /// Whether this is the simulator.
    pub fn is_simulator(&self) -> bool {
        self.context.is_simulator()
    }

    /// The layer below, for kernels of your own. Every call's work ends on its main stream.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Waits for all work queued so far. Calls that return device arrays do not.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.context.stream().synchronize()?)
    }

    pub(crate) fn queue(&self) -> Queue<'_> {
        Queue { device: self, stream: self.context.stream() }
    }

    pub(crate) fn background(&self) -> Queue<'_> {
        Queue { device: self, stream: &self.background }
    }

    /// Refuses a job of about `multiply_adds` where nobody meant to wait for it.
    pub(crate) fn admit(&self, multiply_adds: f64) -> Result<()> {
        let minutes = multiply_adds / SIMULATED_PER_MINUTE;
        if self.refuses_long_jobs && minutes > PATIENCE_MINUTES {
            return Err(Error::TooSlow { minutes: minutes.round() as u64 });
        }
        self.meter().inspect(|meter| meter.expect(multiply_adds));
        Ok(())
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Device").field(&self.properties().name).field(&self.level).finish()
    }
}
