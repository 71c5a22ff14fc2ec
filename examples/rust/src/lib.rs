//! A weir plugin. Each record's value is a number of milliseconds to "work" for.
mod weir;

use std::time::Duration;
use weir::{Call, Failure, Level, Record};

/// Each of weir's workers has one, which no other thread uses.
struct Worker {
    handled: u64,
}

impl Worker {
    fn open(_call: &Call) -> Result<Self, Failure> {
        Ok(Worker { handled: 0 })
    }

    fn handle(&mut self, call: &Call, record: &Record) -> Result<(), Failure> {
        let Some(value) = record.value() else {
            let offset = record.offset;
            return Err(Failure::Reject(format!("offset {offset} is a tombstone")));
        };
        assert!(value != b"panic", "the record asked for it");
        let work_ms = String::from_utf8_lossy(value)
            .parse()
            .map_err(|_| Failure::Reject("the value is not a number".into()))?;
        if !call.sleep(Duration::from_millis(work_ms)) {
            return Err(Failure::Retry("cancelled while working".into()));
        }
        self.handled += 1;
        Ok(())
    }

    fn close(self, call: &Call) {
        call.log(Level::Info, &format!("handled {} records", self.handled));
    }
}
