//! The clock, timers, tasks and randomness, natively and on WebAssembly, where `std::time` panics.

use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::future::{Either, select};
use pubscope_model::{SignedDuration, Timestamp};

#[cfg(not(target_arch = "wasm32"))]
mod platform {
    use super::*;

    fn read_system_clock() -> Timestamp {
        Timestamp::from_micros(std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64)
    }

    /// Returns the current time by the local clock.
    #[cfg(not(feature = "simulated-clock"))]
    pub fn now() -> Timestamp {
        read_system_clock()
    }

    /// The system time at the first call, plus the time elapsed since then on tokio's clock, which tests can pause.
    #[cfg(feature = "simulated-clock")]
    pub fn now() -> Timestamp {
        use std::sync::LazyLock;
        use std::time::Instant;

        static ORIGIN: LazyLock<(Timestamp, Instant)> = LazyLock::new(|| (read_system_clock(), Instant::now()));

        let (origin_time, origin_instant) = *ORIGIN;
        let instant = tokio::time::Instant::now().into_std();
        // A clock that was paused before the first call is behind the origin. One of these two is always zero.
        let nanos_ahead = instant.saturating_duration_since(origin_instant).as_nanos() as i64;
        let nanos_behind = origin_instant.saturating_duration_since(instant).as_nanos() as i64;
        let elapsed_micros = (nanos_ahead - nanos_behind).div_euclid(1000);
        Timestamp::from_micros(origin_time.as_micros() + elapsed_micros)
    }

    /// Waits for `duration`.
    pub async fn sleep(duration: SignedDuration) {
        tokio::time::sleep(duration.into()).await;
    }

    /// `Send + Sync` natively, and nothing on WebAssembly, where there is one thread.
    pub trait MaybeSendSync: Send + Sync {}
    impl<T: Send + Sync + ?Sized> MaybeSendSync for T {}
    /// `Send` natively, and nothing on WebAssembly.
    pub trait MaybeSend: Send {}
    impl<T: Send> MaybeSend for T {}
    /// A boxed future, which is `Send` natively.
    pub type Task<'a, T> = futures::future::BoxFuture<'a, T>;
    /// A shared function, which is `Send + Sync` natively.
    pub type Callback<A, T> = std::sync::Arc<dyn Fn(A) -> T + Send + Sync>;

    /// Runs `task` in the background: on tokio natively, and on the event loop on WebAssembly.
    pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(task);
    }

    /// Writes `text` to standard error, or to the console.
    pub fn warn(text: &str) {
        eprintln!("{text}");
    }

    /// Returns a generator for jitter and unique names. It is not cryptographically secure.
    pub fn rng() -> fastrand::Rng {
        fastrand::Rng::new()
    }
}

#[cfg(target_arch = "wasm32")]
mod platform {
    use super::*;

    /// Returns the current time by the local clock.
    pub fn now() -> Timestamp {
        Timestamp::from_millis(js_sys::Date::now() as i64)
    }

    /// Waits for `duration`.
    pub async fn sleep(duration: SignedDuration) {
        gloo_timers::future::TimeoutFuture::new(duration.as_millis().clamp(0, i32::MAX.into()) as u32).await;
    }

    /// `Send + Sync` natively, and nothing on WebAssembly, where there is one thread.
    pub trait MaybeSendSync {}
    impl<T: ?Sized> MaybeSendSync for T {}
    /// `Send` natively, and nothing on WebAssembly.
    pub trait MaybeSend {}
    impl<T> MaybeSend for T {}
    /// A boxed future, which is `Send` natively.
    pub type Task<'a, T> = futures::future::LocalBoxFuture<'a, T>;
    /// A shared function, which is `Send + Sync` natively.
    pub type Callback<A, T> = std::sync::Arc<dyn Fn(A) -> T>;

    /// Runs `task` in the background: on tokio natively, and on the event loop on WebAssembly.
    pub fn spawn(task: impl Future<Output = ()> + 'static) {
        wasm_bindgen_futures::spawn_local(task);
    }

    /// Writes `text` to standard error, or to the console.
    pub fn warn(text: &str) {
        web_sys::console::error_1(&text.into());
    }

    /// Returns a generator for jitter and unique names. It is not cryptographically secure.
    pub fn rng() -> fastrand::Rng {
        fastrand::Rng::with_seed(js_sys::Math::random().to_bits() ^ now().as_micros().rotate_left(32) as u64)
    }
}

pub use platform::{Callback, MaybeSend, MaybeSendSync, Task, now, rng, sleep, spawn, warn};

/// Returns `None`, and drops `future`, if it takes longer than `timeout`.
pub async fn with_timeout<T>(timeout: SignedDuration, future: impl Future<Output = T>) -> Option<T> {
    match select(pin!(future), pin!(sleep(timeout))).await {
        Either::Left((result, _)) => Some(result),
        Either::Right(_) => None,
    }
}

/// Locks `mutex` and ignores poisoning. Use it only where a panic cannot leave the value inconsistent.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
