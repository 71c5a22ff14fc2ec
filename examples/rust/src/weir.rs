//! Level 1 of weir.h, and the callbacks that lead to `Worker`. All unsafe code is here.
#![allow(dead_code)] // a handler needs only some of this

use crate::Worker;
use std::ffi::{c_char, c_void};
use std::mem::{size_of, MaybeUninit};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::time::Duration;

const OK: i32 = 1;
const RETRY: i32 = 2;
const REJECT: i32 = 3;
const UNAVAILABLE: i32 = 4;

/// The text reaches logs: keep values and secrets out of it.
pub enum Failure {
    /// Spends an attempt.
    Retry(String),
    /// Goes straight to the dead-letter topic.
    Reject(String),
    /// A dependency is down; spends nothing.
    Unavailable(String),
}

pub enum Level {
    Debug = 0,
    Info = 1,
    Warn = 2,
    Error = 3,
}

#[repr(C)]
struct Bytes {
    data: *const u8,
    size: usize,
}

impl Bytes {
    fn get(&self) -> Option<&[u8]> {
        // SAFETY: weir lends the bytes for as long as the record that holds `self`.
        (!self.data.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.data, self.size) })
    }
}

#[repr(C)]
pub struct Record {
    topic: *const c_char,
    pub partition: i32,
    pub attempt: i32,
    pub offset: i64,
    pub timestamp_ms: i64,
    key: Bytes,
    value: Bytes,
    headers: *const c_void,
    header_count: usize,
}

impl Record {
    pub fn key(&self) -> Option<&[u8]> {
        self.key.get()
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.value.get()
    }
}

/// A `weir_call *`. weir changes what it points to, so it never becomes a reference.
#[repr(transparent)]
pub struct Call(RawCall);

type RawCall = *const &'static Host;

#[repr(C)]
struct Host {
    size: u32,
    level: u32,
    cancel_reason: extern "C" fn(RawCall) -> i32,
    cancel_fd: extern "C" fn(RawCall) -> i32,
    time_left_ms: extern "C" fn(RawCall) -> i64,
    sleep: extern "C" fn(RawCall, i64) -> i32,
    error: extern "C" fn(RawCall, *const u8, usize),
    log: extern "C" fn(RawCall, i32, *const u8, usize),
    setting: extern "C" fn(RawCall, *const c_char) -> *const c_char,
}

impl Call {
    fn host(&self) -> &Host {
        // SAFETY: every call starts with a pointer to the host's table.
        unsafe { *self.0 }
    }

    pub fn cancelled(&self) -> bool {
        (self.host().cancel_reason)(self.0) != 0
    }

    /// False as soon as the call is cancelled.
    pub fn sleep(&self, time: Duration) -> bool {
        (self.host().sleep)(self.0, time.as_millis().try_into().unwrap_or(i64::MAX)) != 0
    }

    pub fn log(&self, level: Level, text: &str) {
        (self.host().log)(self.0, level as i32, text.as_ptr(), text.len());
    }

    /// Runs a callback's body. A panic must not unwind into weir, so it becomes a failure.
    fn guard(&self, body: impl FnOnce() -> Result<(), Failure>) -> i32 {
        let (verdict, text) = match catch_unwind(AssertUnwindSafe(body)) {
            Ok(Ok(())) => return OK,
            Ok(Err(Failure::Retry(text))) => (RETRY, text),
            Ok(Err(Failure::Reject(text))) => (REJECT, text),
            Ok(Err(Failure::Unavailable(text))) => (UNAVAILABLE, text),
            Err(panic) => {
                let owned = panic.downcast_ref::<String>().map(String::as_str);
                let message = owned.or(panic.downcast_ref::<&str>().copied());
                (RETRY, format!("panic: {}", message.unwrap_or("no message")))
            }
        };
        (self.host().error)(self.0, text.as_ptr(), text.len());
        verdict
    }
}

extern "C" fn open(call: Call, state: &mut MaybeUninit<Box<Worker>>) -> i32 {
    call.guard(|| {
        state.write(Box::new(Worker::open(&call)?));
        Ok(())
    })
}

extern "C" fn handle(call: Call, record: &Record, worker: &mut Worker) -> i32 {
    call.guard(|| worker.handle(&call, record))
}

extern "C" fn close(call: Call, worker: Box<Worker>) {
    call.guard(|| {
        worker.close(&call);
        Ok(())
    });
}

/// weir takes the hooks past `size` to be absent.
#[repr(C)]
pub struct Plugin {
    size: u32,
    level: u32,
    handle: extern "C" fn(Call, &Record, &mut Worker) -> i32,
    open: extern "C" fn(Call, &mut MaybeUninit<Box<Worker>>) -> i32,
    close: extern "C" fn(Call, Box<Worker>),
}

#[no_mangle]
pub extern "C" fn weir_plugin_v1() -> &'static Plugin {
    static PLUGIN: Plugin = Plugin {
        size: size_of::<Plugin>() as u32,
        level: 1,
        handle,
        open,
        close,
    };
    &PLUGIN
}
